#include "description.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "vqla.h"

namespace vqla {
namespace {

constexpr char NOT_VISIBLE[] = "not-visible";

bool is_side(const nlohmann::json &value) { return value.is_number_integer() && value >= 1 && value <= +VQLA_MAX_SIDE; }

}  // namespace

std::optional<Description> Description::from_json(const std::string &text) try {
    const auto fields = nlohmann::json::parse(text);
    const auto &picture = fields.at("picture");
    const std::string filter = picture.at("filter");
    if (!is_side(picture.at("width")) || !is_side(picture.at("height"))) return std::nullopt;
    if (filter != "linear" && filter != "antialias") return std::nullopt;

    Description found;
    found.input = {picture.at("width"), picture.at("height"), filter == "antialias"};
    for (const auto &item : fields.at("questions"))
        found.questions.push_back({item.at("text"), item.value("has_box", true), item.value("absent", NOT_VISIBLE)});
    for (const auto &answer : fields.at("answers")) found.answers.push_back(answer);
    found.not_visible = std::find(found.answers.begin(), found.answers.end(), NOT_VISIBLE) - found.answers.begin();
    if (found.questions.empty() || found.answers.empty()) return std::nullopt;
    return found;
} catch (const nlohmann::json::exception &) {
    return std::nullopt;
}

}  // namespace vqla
