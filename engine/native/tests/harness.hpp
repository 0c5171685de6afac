// What the tests and the driver share: handles that free themselves, and a call's outcome as one value.
#pragma once

#include <vqla.h>

#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

using Model = std::shared_ptr<vqla_model>;
using Session = std::shared_ptr<vqla_session>;

struct Refusal : std::runtime_error {
    explicit Refusal(vqla_error *error) : runtime_error(vqla_error_message(error)), code(vqla_error_code(error)) {
        vqla_error_free(error);
    }
    int32_t code;
};

inline void call(vqla_error *error) {
    if (error) throw Refusal(error);
}

inline Model open_model(const std::string &path, const std::string &provider = "cpu", int threads = 1) {
    vqla_model *model;
    call(vqla_model_open(path.c_str(), provider.c_str(), threads, &model));
    return {model, vqla_model_free};
}

inline Session make_session(const Model &model, const std::vector<size_t> &questions = {}) {
    vqla_session *session;
    call(vqla_session_create(model.get(), questions.empty() ? nullptr : questions.data(), questions.size(), &session));
    return {session, vqla_session_free};
}

struct Reply {
    vqla_result result;
    vqla_answer answers[VQLA_MAX_QUESTIONS];
    vqla_tools tools;

    Reply &ask(const Session &session, const vqla_frame &frame) {
        call(vqla_session_answer_with_tools(session.get(), &frame, answers, VQLA_MAX_QUESTIONS, &result, &tools));
        return *this;
    }

    // The status, the tools' count or "-", then four fields for each tool and each answer, with tabs between them.
    std::string text() const {
        std::string line = vqla_status_name(result.status);
        line += '\t' + (tools.is_listed ? std::to_string(tools.count) : "-");
        for (const vqla_tool *tool = tools.items; tool < tools.items + tools.count; tool++) {
            line = line + '\t' + tool->name + '\t' + std::to_string(tool->confidence) + '\t';
            for (double corner : tool->box_xyxy) line += std::to_string(corner) + ' ';
            line += '\t' + std::to_string(tool->tip_xy[0]) + ' ' + std::to_string(tool->tip_xy[1]);
        }
        for (const vqla_answer *answer = answers; answer < answers + result.answer_count; answer++) {
            line = line + '\t' + answer->question + '\t' + answer->answer + '\t';
            line += std::to_string(answer->confidence) + '\t';
            if (answer->has_box)
                for (double corner : answer->box_xyxy) line += std::to_string(corner) + ' ';
        }
        return line;
    }
};
