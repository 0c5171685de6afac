// What a model file says about itself: the part of metadata.py that results depend on.
#pragma once

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace vqla {

struct Question {
    std::string text;
    bool has_box;
    std::string absent;  // its answer when the subject is not in view, which has no box
    std::string kind, subject;
    bool from_box;                             // its answer is the quadrant of the box's centre
    std::vector<std::string> present_answers;  // all but `absent`
    size_t first_column;                       // of `detections`, if each carries its own answer to it
};

constexpr size_t SCORE_COLUMN = 6, FIRST_CLASS_COLUMN = 7;  // of a detection, after its box and its tip

struct Detector {
    std::vector<std::string> classes, tip_classes;
    std::map<std::string, std::string> other_surgery;  // classes that have no questions, and their model
    double threshold, naming_threshold, other_surgery_threshold, visible_scale, visible_shift, quadrant_scale;
    size_t columns;
};

inline bool contains(const std::vector<std::string> &names, const std::string &name) {
    return std::find(names.begin(), names.end(), name) != names.end();
}

struct InputSpec {
    int width, height;
    bool antialias;
};

struct Description {
    InputSpec input;
    std::vector<Question> questions;
    std::vector<std::string> answers;
    size_t not_visible;  // the number of that answer, or one past the last if the model has none
    std::optional<Detector> detector;

    static std::optional<Description> from_json(const std::string &text);
};

}  // namespace vqla
