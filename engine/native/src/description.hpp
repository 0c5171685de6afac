// What a model file says about itself: the part of metadata.py that results depend on.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace vqla {

struct Question {
    std::string text;
    bool has_box;
    std::string absent;  // its answer when the subject is not in view, which has no box
};

struct InputSpec {
    int width, height;
    bool antialias;
};

struct Description {
    InputSpec input;
    std::vector<Question> questions;
    std::vector<std::string> answers;
    size_t not_visible;  // the number of that answer, or one past the last if the model has none

    static std::optional<Description> from_json(const std::string &text);
};

}  // namespace vqla
