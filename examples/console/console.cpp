// A render loop that never waits for the model. Raw RGB on standard input stands in for the camera:
//
//     ffmpeg -re -i operation.mp4 -f rawvideo -pix_fmt rgb24 - | console laparoscopic.int8.onnx 1280 720
#include <vqla.h>

#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

struct Frame {
    long number = -1;  // -1 for none
    std::vector<uint8_t> rgb;
};

struct Answers {
    long frame = -1;
    vqla_result result{};
    std::vector<vqla_answer> answers;
    vqla_tools tools{};
};

// The two threads swap buffers here. The lock is held for a swap, never for a copy or for the model.
struct Exchange {
    std::mutex lock;
    std::condition_variable changed;
    Frame newest;
    Answers latest;
    bool ended = false;
};

static void check(vqla_error *error) {
    if (!error) return;
    std::fprintf(stderr, "console: %s\n", vqla_error_message(error));
    vqla_error_free(error);
    std::_Exit(1);
}

static void answer_frames(Exchange &exchange, vqla_session *session, size_t questions, int width, int height) {
    Frame frame;
    Answers found;
    for (;;) {
        {
            std::unique_lock held(exchange.lock);
            exchange.changed.wait(held, [&] { return exchange.newest.number >= 0 || exchange.ended; });
            if (exchange.newest.number < 0) return;
            std::swap(frame.rgb, exchange.newest.rgb);
            found.frame = std::exchange(exchange.newest.number, -1);
        }
        vqla_frame view{};
        view.format = VQLA_FORMAT_RGB;
        view.width = width;
        view.height = height;
        view.planes[0] = {frame.rgb.data(), frame.rgb.size(), 3 * static_cast<size_t>(width)};
        found.answers.resize(questions);
        check(vqla_session_answer_with_tools(session, &view, found.answers.data(), questions, &found.result,
                                             &found.tools));
        std::lock_guard held(exchange.lock);
        std::swap(found, exchange.latest);
    }
}

static void draw_new_answers(Exchange &exchange) {
    Answers shown;
    {
        std::lock_guard held(exchange.lock);
        std::swap(shown, exchange.latest);
    }
    if (shown.frame < 0) return;
    std::printf("frame %ld: %s\n", shown.frame, vqla_status_name(shown.result.status));
    for (size_t index = 0; index < shown.result.answer_count; index++) {
        const vqla_answer &answer = shown.answers[index];
        const double *box = answer.box_xyxy;
        std::printf("  %s %s", answer.question, answer.answer);
        if (answer.has_box) std::printf(" [%.0f, %.0f, %.0f, %.0f]", box[0], box[1], box[2], box[3]);
        std::printf("\n");
    }
    for (size_t index = 0; index < shown.tools.count; index++) {
        const vqla_tool &tool = shown.tools.items[index];
        std::printf("  %s [tip at %.0f, %.0f]\n", tool.name, tool.tip_xy[0], tool.tip_xy[1]);
    }
}

int main(int argc, char **argv) {
    const int width = argc == 4 ? std::atoi(argv[2]) : 0, height = argc == 4 ? std::atoi(argv[3]) : 0;
    if (width < 1 || height < 1 || width > VQLA_MAX_SIDE || height > VQLA_MAX_SIDE) {
        std::fprintf(stderr, "usage: console MODEL WIDTH HEIGHT < frames.rgb\n");
        return 2;
    }
    vqla_model *model;
    vqla_session *session;
    check(vqla_model_open(argv[1], "cpu", 1, &model));
    check(vqla_session_create(model, nullptr, 0, &session));

    Exchange exchange;
    std::thread worker(answer_frames, std::ref(exchange), session, vqla_model_question_count(model), width, height);
    Frame frame;
    for (long number = 0;; number++) {
        frame.number = number;
        frame.rgb.resize(3 * static_cast<size_t>(width) * height);
        const bool ended = std::fread(frame.rgb.data(), frame.rgb.size(), 1, stdin) != 1;
        {
            std::lock_guard held(exchange.lock);
            if (!ended) std::swap(frame, exchange.newest);  // replaces a frame that is still waiting
            exchange.ended = ended;
        }
        exchange.changed.notify_one();
        if (ended) break;
        draw_new_answers(exchange);
    }
    worker.join();
    draw_new_answers(exchange);
    vqla_session_free(session);
    vqla_model_free(model);
}
