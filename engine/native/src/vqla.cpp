// The C boundary: handles, null pointers, and exceptions turned into errors.
#include "vqla.h"

#include <algorithm>

#include "failure.hpp"
#include "session.hpp"

using vqla::require;

struct vqla_model {
    std::shared_ptr<const vqla::Model> shared;  // with its sessions
};

struct vqla_session : vqla::Session {
    using Session::Session;
};

struct vqla_error {
    int32_t code;
    const char *message;
};

namespace {

constexpr vqla_error OUT_OF_MEMORY{VQLA_ERROR_RUNTIME, "out of memory; free some, or use a smaller model"};

struct OwnedError : vqla_error {
    OwnedError(int32_t code, const char *cause) : vqla_error{code, nullptr}, text(cause) {
        std::replace_if(text.begin(), text.end(), [](unsigned char byte) { return byte < ' '; }, ' ');
        message = text.c_str();
    }
    std::string text;
};

template <typename Work>
vqla_error *guarded(Work work) noexcept try {
    try {
        work();
        return nullptr;
    } catch (const vqla::Failure &failure) {
        return new OwnedError(failure.code, failure.what());
    } catch (const std::bad_alloc &) {
        throw;
    } catch (const std::exception &error) {
        return new OwnedError(VQLA_ERROR_RUNTIME, error.what());
    } catch (...) {
        return new OwnedError(VQLA_ERROR_RUNTIME, "ONNX Runtime failed without a reason; open the model again");
    }
} catch (const std::bad_alloc &) {
    return const_cast<vqla_error *>(&OUT_OF_MEMORY);
}

}  // namespace

vqla_error *vqla_model_open(const char *path, const char *provider, int threads, vqla_model **model) {
    return guarded([&] {
        require(model, "model");
        *model = nullptr;
        require(path, "path");
        require(provider, "provider");
        *model = new vqla_model{std::make_shared<vqla::Model>(path, provider, threads)};
    });
}

void vqla_model_free(vqla_model *model) { delete model; }

size_t vqla_model_question_count(const vqla_model *model) {
    return model ? model->shared->description().questions.size() : 0;
}

const char *vqla_model_question(const vqla_model *model, size_t number) {
    if (number >= vqla_model_question_count(model)) return nullptr;
    return model->shared->description().questions[number].text.c_str();
}

vqla_error *vqla_model_find_question(const vqla_model *model, const char *text, size_t *number) {
    return guarded([&] {
        require(number, "number");
        *number = SIZE_MAX;  // no session accepts it, should the error be overlooked
        require(model, "model");
        require(text, "text");
        *number = model->shared->find_question(text);
    });
}

const char *vqla_model_other_surgery(const vqla_model *model) {
    if (!model) return nullptr;
    const auto &detector = model->shared->description().detector;
    return detector && !detector->other_surgery.empty() ? detector->other_surgery.begin()->second.c_str() : nullptr;
}

vqla_error *vqla_session_create(const vqla_model *model, const size_t *questions, size_t count,
                                vqla_session **session) {
    return guarded([&] {
        require(session, "session");
        *session = nullptr;
        require(model, "model");
        *session = new vqla_session(model->shared, questions, count);
    });
}

void vqla_session_free(vqla_session *session) { delete session; }

vqla_error *vqla_session_use_tools(vqla_session *session, const char *const *names, size_t count) {
    return guarded([&] {
        require(session, "session");
        if (count) require(names, "names");
        for (size_t index = 0; index < count; index++) require(names[index], "a name");
        session->use_tools({names, names + count});
    });
}

vqla_error *vqla_session_answer(vqla_session *session, const vqla_frame *frame, vqla_answer *answers, size_t capacity,
                                vqla_result *result) {
    vqla_tools unwanted;
    return vqla_session_answer_with_tools(session, frame, answers, capacity, result, &unwanted);
}

vqla_error *vqla_session_answer_with_tools(vqla_session *session, const vqla_frame *frame, vqla_answer *answers,
                                           size_t capacity, vqla_result *result, vqla_tools *tools) {
    return guarded([&] {
        require(result, "result");
        *result = {VQLA_STATUS_FAILED, 0};
        require(tools, "tools");
        *tools = {};
        require(session, "session");
        require(frame, "frame");
        require(answers, "answers");
        *result = session->answer(*frame, answers, capacity, *tools);
    });
}

const char *vqla_status_name(int32_t status) {
    switch (status) {
        case VQLA_STATUS_OK: return "ok";
        case VQLA_STATUS_NO_SIGNAL: return "no-signal";
        case VQLA_STATUS_NOT_SURGERY: return "not-surgery";
        case VQLA_STATUS_OTHER_SURGERY: return "other-surgery";
        default: return "failed";
    }
}

int32_t vqla_error_code(const vqla_error *error) { return error ? error->code : 0; }

const char *vqla_error_message(const vqla_error *error) { return error ? error->message : ""; }

void vqla_error_free(vqla_error *error) {
    if (error != &OUT_OF_MEMORY) delete static_cast<OwnedError *>(error);
}

const char *vqla_version(void) { return VQLA_VERSION; }
