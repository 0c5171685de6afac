// The library through its header, as `vqla_tests NAME`. tests/test_native.py compares it with Python.
#include <algorithm>
#include <cstring>
#include <fstream>
#include <future>
#include <iostream>
#include <map>
#include <random>
#include <sstream>

#include "harness.hpp"

#define EXPECT(condition) expect(condition, __LINE__, #condition)
#define REFUSED(code, words, statement) refused(VQLA_ERROR_##code, words, __LINE__, [&] { statement; })

namespace {

// The first two are from tests/support/stub_models.py. Their confidence is a checksum of the input.
const std::string CHECKSUM = ROOT "/engine/native/tests/linear.onnx";
const std::string ANTIALIASED = ROOT "/engine/native/tests/antialias.onnx";
const std::string DRAWINGS = ROOT "/engine/vqla/models/drawings";
const std::string INT8 = DRAWINGS + ".int8.onnx", FP16 = DRAWINGS + ".fp16.onnx";

void expect(bool holds, int line, const std::string &what) {
    if (!holds) throw std::logic_error("line " + std::to_string(line) + ": " + what);
}

template <typename Work>
void refused(int32_t code, const char *words, int line, Work work) {
    try {
        work();
    } catch (const Refusal &refusal) {
        const char *message = refusal.what();
        return expect(refusal.code == code && strstr(message, words) && !strchr(message, '\n'), line, message);
    }
    expect(false, line, "was accepted");
}

struct Noise {
    explicit Noise(int seed = 0, int width = 160, int height = 120) : bytes(3 * width * height) {
        std::generate(bytes.begin(), bytes.end(), std::minstd_rand(seed + 1));
        frame = {VQLA_FORMAT_RGB, width, height, {{bytes.data(), bytes.size(), 3 * static_cast<size_t>(width)}}};
    }
    std::vector<uint8_t> bytes;
    vqla_frame frame;
};

std::string ask(const Session &session, const vqla_frame &frame) { return Reply().ask(session, frame).text(); }

void answers() {
    Model model = open_model(CHECKSUM);
    const size_t count = vqla_model_question_count(model.get());
    EXPECT(count > 1 && !vqla_model_question(model.get(), count));
    size_t found;
    const char *last = vqla_model_question(model.get(), count - 1);
    call(vqla_model_find_question(model.get(), last, &found));
    EXPECT(found == count - 1);

    const Session all = make_session(model), some = make_session(model, {found, 0, found});
    model.reset();  // its sessions keep it
    const Reply every = Reply().ask(all, Noise().frame), three = Reply().ask(some, Noise().frame);
    EXPECT(every.result.status == VQLA_STATUS_OK && every.result.answer_count == count);
    EXPECT(three.result.answer_count == 3 && !strcmp(three.answers[0].question, last));
    EXPECT(!strcmp(three.answers[1].question, every.answers[0].question));
    EXPECT(!strcmp(three.answers[2].answer, every.answers[found].answer));
    EXPECT(ask(all, Noise(0, 1, 1).frame) == "no-signal\t-");
}

void null_pointers() {
    const Model model = open_model(CHECKSUM);
    const Session session = make_session(model, {0});
    const Noise noise;
    vqla_model *opened = model.get();
    vqla_session *made = session.get();
    vqla_answer answer;
    vqla_result result{VQLA_STATUS_OK, 1};
    size_t number = 0;
    REFUSED(ARGUMENT, "path", call(vqla_model_open(nullptr, "cpu", 1, &opened)));
    REFUSED(ARGUMENT, "provider", call(vqla_model_open("a", nullptr, 1, &opened)));
    REFUSED(ARGUMENT, "model", call(vqla_model_open("a", "cpu", 1, nullptr)));
    REFUSED(ARGUMENT, "model", call(vqla_model_find_question(nullptr, "a", &number)));
    REFUSED(ARGUMENT, "text", call(vqla_model_find_question(model.get(), nullptr, &number)));
    REFUSED(ARGUMENT, "number", call(vqla_model_find_question(model.get(), "a", nullptr)));
    REFUSED(ARGUMENT, "model", call(vqla_session_create(nullptr, nullptr, 0, &made)));
    REFUSED(ARGUMENT, "questions", call(vqla_session_create(model.get(), nullptr, 1, &made)));
    REFUSED(ARGUMENT, "session", call(vqla_session_create(model.get(), nullptr, 0, nullptr)));
    REFUSED(ARGUMENT, "session", call(vqla_session_answer(nullptr, &noise.frame, &answer, 1, &result)));
    REFUSED(ARGUMENT, "frame", call(vqla_session_answer(session.get(), nullptr, &answer, 1, &result)));
    REFUSED(ARGUMENT, "answers", call(vqla_session_answer(session.get(), &noise.frame, nullptr, 1, &result)));
    REFUSED(ARGUMENT, "room", call(vqla_session_answer(session.get(), &noise.frame, &answer, 0, &result)));
    REFUSED(ARGUMENT, "result", call(vqla_session_answer(session.get(), &noise.frame, &answer, 1, nullptr)));
    EXPECT(!opened && !made && result.status == VQLA_STATUS_FAILED && !result.answer_count);
    EXPECT(!vqla_model_question_count(nullptr) && !vqla_model_question(nullptr, 0));
    EXPECT(!vqla_error_code(nullptr) && !*vqla_error_message(nullptr) && !strcmp(vqla_status_name(-1), "failed"));
    vqla_model_free(nullptr);
    vqla_session_free(nullptr);
    vqla_error_free(nullptr);
}

void bad_questions() {
    const Model model = open_model(CHECKSUM);
    size_t number = 0;
    vqla_session *session;
    for (const char *text : {"", "where is the grasper located?", "Where is the\ngrasper located?"})
        REFUSED(QUESTION, "exact text", call(vqla_model_find_question(model.get(), text, &number)));
    REFUSED(QUESTION, "no question", make_session(model, {number}));
    REFUSED(QUESTION, "no question", make_session(model, {0, vqla_model_question_count(model.get())}));
    REFUSED(QUESTION, "1 to 1024", make_session(model, std::vector<size_t>(VQLA_MAX_QUESTIONS + 1)));
    REFUSED(QUESTION, "1 to 1024", call(vqla_session_create(model.get(), &number, 0, &session)));
    const Session most = make_session(model, std::vector<size_t>(VQLA_MAX_QUESTIONS));
    EXPECT(Reply().ask(most, Noise().frame).result.answer_count == VQLA_MAX_QUESTIONS);
}

void bad_frames() {
    const Session session = make_session(open_model(CHECKSUM));
    const Noise noise;
    const std::string before = ask(session, noise.frame);
    vqla_frame frame;
#define REFUSED_WITH(words, change) REFUSED(ARGUMENT, words, frame = noise.frame; change; ask(session, frame))
    for (int format : {0, -1, 8, INT32_MAX}) REFUSED_WITH("pixel format", frame.format = format);
    for (int side : {0, -1, VQLA_MAX_SIDE + 1, INT32_MAX, INT32_MIN}) {
        REFUSED_WITH("a side", frame.width = side);
        REFUSED_WITH("a side", frame.height = side);
    }
    for (size_t stride : {0, 160, 479, -480}) REFUSED_WITH("stride is", frame.planes[0].stride = stride);
    for (size_t stride : {481UL, 1UL << 62}) REFUSED_WITH("size is", frame.planes[0].stride = stride);
    for (size_t size : {0UL, noise.bytes.size() - 1, SIZE_MAX}) REFUSED_WITH("size is", frame.planes[0].size = size);
    REFUSED_WITH("scale it down", frame.width = frame.height = 8193);
    REFUSED_WITH("size is", frame.height++);
    REFUSED_WITH("stride is", frame.format = VQLA_FORMAT_BGRA);
    REFUSED_WITH("planes[0].data", frame.planes[0].data = nullptr);
    REFUSED_WITH("planes[1].data", frame.format = VQLA_FORMAT_NV12);
    REFUSED_WITH("even width", frame.format = VQLA_FORMAT_UYVY; frame.width--);
    for (int value : {0, 4}) {
        REFUSED_WITH("matrix", frame.format = VQLA_FORMAT_YUYV; frame.matrix = value);
        REFUSED_WITH("range", frame.format = VQLA_FORMAT_YUYV; frame.matrix = VQLA_MATRIX_BT709; frame.range = value);
    }
    const vqla_rectangle areas[] = {{-1, 0, 9, 9},  {0, -1, 9, 9}, {0, 0, 161, 9},
                                    {0, 0, 9, 121}, {9, 0, 9, 9},  {0, 9, 9, 3}};
    for (const vqla_rectangle &area : areas) REFUSED_WITH("picture", frame.picture = area);
    EXPECT(ask(session, noise.frame) == before);
}

// Each plane has exactly the bytes that it needs, so AddressSanitizer sees a read past either end.
void any_frame() {
    const Session sessions[] = {make_session(open_model(CHECKSUM)), make_session(open_model(ANTIALIASED))};
    std::mt19937 random(0);
    const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
    for (int trial = 0; trial < 560; trial++) {
        const Session &session = sessions[below(2)];
        const int format = 1 + trial % 7, limit = trial % 2 ? 6 : 400, height = 1 + below(limit);
        const int width = format >= VQLA_FORMAT_UYVY ? 2 + 2 * below(limit) : 1 + below(limit);
        const int left = below(width), top = below(height), pixel_bytes[] = {3, 3, 4, 4, 1, 2, 2};
        vqla_frame frame{format, width, height, {}, 1 + below(3), 1 + below(2)};
        if (trial % 3) frame.picture = {left, top, left + 1 + below(width - left), top + 1 + below(height - top)};
        const int row_bytes[] = {width * pixel_bytes[format - 1], width + width % 2};
        const int rows[] = {height, (height + 1) / 2};
        std::vector<uint8_t> planes[2];
        for (int plane = 0; plane < (format == VQLA_FORMAT_NV12 ? 2 : 1); plane++) {
            const size_t stride = row_bytes[plane] + below(9);
            planes[plane].assign(stride * (rows[plane] - 1) + row_bytes[plane], 90);
            frame.planes[plane] = {planes[plane].data(), planes[plane].size(), stride};
        }
        EXPECT(ask(session, frame) == "no-signal\t-");
        frame.planes[format == VQLA_FORMAT_NV12].size--;
        REFUSED(ARGUMENT, "size is", ask(session, frame));
    }
}

void bad_models() {
    const std::string good = (std::ostringstream() << std::ifstream(INT8).rdbuf()).str();
    const auto use = [](const std::string &bytes) {
        std::ofstream("bad_model.onnx") << bytes;
        make_session(open_model("bad_model.onnx"));
    };
    const auto with = [&](const std::string &old, const std::string &other) {
        std::string bytes = good;
        for (size_t at; (at = bytes.find(old)) != bytes.npos;) bytes.replace(at, old.size(), other);
        return bytes;
    };
    use(good);
    for (const char *path : {"", "missing.onnx", "."}) REFUSED(MODEL, "not a file", open_model(path));
    for (size_t size = 0; size < good.size(); size += good.size() / 13)
        REFUSED(MODEL, "cut off", use(good.substr(0, size)));
    for (size_t lost = 1; lost < 130; lost += 3) REFUSED(MODEL, "cut off", use(good.substr(0, good.size() - lost)));
    REFUSED(MODEL, "not a vqla model", use("some text\n"));
    REFUSED(MODEL, "not a vqla model", open_model(DRAWINGS + ".safetensors"));
    REFUSED(MODEL, "it has no vqla.", use(with("vqla.", "else.")));
    REFUSED(MODEL, "upgrade vqla", use(with("format_version\x12\x01" "2", "format_version\x12\x01" "9")));
    REFUSED(MODEL, "description", use(with("{\"picture\"", "[\"picture\"")));
    REFUSED(MODEL, "description", use(with("\"linear\"", "\"cubics\"")));
    REFUSED(MODEL, "description", use(with("\"height\": ", "\"height\":-")));
    REFUSED(MODEL, "not as described", use(with("\"height\": ", "\"height\":1")));
    REFUSED(MODEL, "not a vqla model", use(with("signal", "sygnal")));
    REFUSED(MODEL, "not a vqla model", use(with(", \"not-visible\"", std::string(15, ' '))));  // one answer short
}

// A GPU provider runs or fails, and never leaves the work to the CPU.
void providers() {
    REFUSED(PROVIDER, "use cpu, cuda or tensorrt", open_model(INT8, "gpu"));
    for (int threads : {-1, VQLA_MAX_THREADS + 1}) REFUSED(ARGUMENT, "threads", open_model(INT8, "cpu", threads));
    setenv("CUDA_VISIBLE_DEVICES", "", true);
    for (const char *provider : {"cuda", "tensorrt"}) {
        REFUSED(PROVIDER, "FP16 file", open_model(INT8, provider));
        REFUSED(PROVIDER, provider, make_session(open_model(FP16, provider)));
    }
    EXPECT(Reply().ask(make_session(open_model(FP16)), Noise().frame).result.status != VQLA_STATUS_FAILED);
}

void threads() {
    const Model model = open_model(CHECKSUM, "cpu", 2);
    const Session shared = make_session(model);
    std::vector<std::future<void>> workers;
    std::vector<std::string> expected;
    for (int seed = 0; seed < 6; seed++) expected.push_back(ask(shared, Noise(seed, 100 + 40 * seed).frame));
    EXPECT(expected[0] != expected[1]);
    for (int seed = 0; seed < 6; seed++)
        workers.push_back(std::async(std::launch::async, [&, seed] {
            const Noise noise(seed, 100 + 40 * seed);
            const Session own = make_session(seed % 2 ? model : open_model(CHECKSUM));
            for (int turn = 0; turn < 60; turn++) EXPECT(ask(turn % 2 ? own : shared, noise.frame) == expected[seed]);
        }));
    for (auto &worker : workers) worker.get();

    // A real network, whose sessions share its thread pool.
    const Model network = open_model(INT8, "cpu", 2);
    const auto often = [&] {
        const Session own = make_session(network);
        const std::string first = ask(own, Noise().frame);
        for (int turn = 0; turn < 20; turn++) EXPECT(ask(own, Noise().frame) == first);
        return first;
    };
    auto second = std::async(std::launch::async, often), third = std::async(std::launch::async, often);
    const std::string first = often();
    EXPECT(second.get() == first && third.get() == first);
}

// ONNX Runtime's environment comes and goes with the models. Under the sanitizers, a leak fails this.
void reopening() {
    const auto once = [] { return ask(make_session(open_model(INT8)), Noise().frame); };
    const std::string first = once();
    for (int turn = 0; turn < 8; turn++) {
        auto beside = std::async(std::launch::async, once);
        EXPECT(once() == first && beside.get() == first);
    }
}

void telemetry() { EXPECT(!strcmp(getenv("ORT_DISABLE_TELEMETRY"), "1")); }

}  // namespace

int main(int, char **argv) try {
    const std::map<std::string, void (*)()> tests = {
        {"answers", answers},       {"null_pointers", null_pointers}, {"bad_questions", bad_questions},
        {"bad_frames", bad_frames}, {"any_frame", any_frame},         {"bad_models", bad_models},
        {"providers", providers},   {"threads", threads},             {"reopening", reopening},
        {"telemetry", telemetry}};
    tests.at(argv[1])();
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
