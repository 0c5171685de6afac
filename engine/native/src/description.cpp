#include "description.hpp"

#include <nlohmann/json.hpp>
#include <utility>

#include "vqla.h"

namespace vqla {
namespace {

constexpr char NOT_VISIBLE[] = "not-visible";

bool is_side(const nlohmann::json &value) { return value.is_number_integer() && value >= 1 && value <= +VQLA_MAX_SIDE; }

Question question_from(const nlohmann::json &item) {
    const auto subject = item.value("subject", nlohmann::json());
    Question question{item.at("text"), item.value("has_box", true), item.value("absent", NOT_VISIBLE), item.at("kind"),
                      subject.is_null() ? "" : subject.get<std::string>(), item.value("from_box", false), {}, 0};
    for (const auto &answer : item.at("answers"))
        if (answer != question.absent) question.present_answers.push_back(answer);
    return question;
}

Detector detector_from(const nlohmann::json &item, std::vector<Question> &questions) {
    Detector detector{item.at("classes"), item.at("tip_classes"), item.at("other_surgery"), item.at("threshold"),
                      item.at("naming_threshold"), item.at("other_surgery_threshold"), item.at("visible_scale"),
                      item.at("visible_shift"), item.at("quadrant_scale"), FIRST_CLASS_COLUMN};
    detector.columns += detector.classes.size();
    for (Question &question : questions)
        if (contains(detector.classes, question.subject) && question.kind != "presence" && !question.from_box)
            question.first_column = std::exchange(detector.columns, detector.columns + question.present_answers.size());
    return detector;
}

}  // namespace

std::optional<Description> Description::from_json(const std::string &text) try {
    const auto fields = nlohmann::json::parse(text);
    const auto &picture = fields.at("picture");
    const std::string filter = picture.at("filter");
    if (!is_side(picture.at("width")) || !is_side(picture.at("height"))) return std::nullopt;
    if (filter != "linear" && filter != "antialias") return std::nullopt;

    Description found;
    found.input = {picture.at("width"), picture.at("height"), filter == "antialias"};
    for (const auto &item : fields.at("questions")) found.questions.push_back(question_from(item));
    if (const auto item = fields.value("detector", nlohmann::json()); !item.is_null())
        found.detector = detector_from(item, found.questions);
    for (const Question &question : found.questions)
        if (question.first_column && question.present_answers.empty()) return std::nullopt;
    for (const auto &answer : fields.at("answers")) found.answers.push_back(answer);
    found.not_visible = std::find(found.answers.begin(), found.answers.end(), NOT_VISIBLE) - found.answers.begin();
    if (found.questions.empty() || found.answers.empty()) return std::nullopt;
    return found;
} catch (const nlohmann::json::exception &) {
    return std::nullopt;
}

}  // namespace vqla
