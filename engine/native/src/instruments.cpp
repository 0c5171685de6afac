#include "instruments.hpp"

#include <cmath>
#include <numeric>
#include <set>

#include "failure.hpp"

namespace vqla {
namespace {

constexpr double NOT_IN_USE = 0.01, BENEFIT_OF_DOUBT = 0.05;
constexpr const char *QUADRANTS[] = {"left-top", "right-top", "left-bottom", "right-bottom"};

}  // namespace

InstrumentList::InstrumentList(const Detector &detector, const std::vector<std::string> &in_use)
    : detector_(&detector) {
    for (const std::string &name : in_use)
        if (!contains(detector.classes, name) || detector.other_surgery.count(name))
            throw Failure(VQLA_ERROR_QUESTION, "the model has no tool \"" + name + "\"; name it as its questions do");
    for (const std::string &name : detector.classes) {
        const bool is_allowed = in_use.empty() || contains(in_use, name);
        if (is_allowed && !detector.other_surgery.count(name)) nameable_.push_back(prior_.size());
        prior_.push_back(is_allowed ? 1 : NOT_IN_USE);
    }
    if (nameable_.empty()) throw Failure(VQLA_ERROR_MODEL, "the model names no tool; export it again");
}

void InstrumentList::read(const std::vector<float> &detections) {
    std::vector<double> missing(prior_.size(), 1), probabilities(prior_.size());
    listed_.clear();
    for (const float *row = detections.data(); row < detections.data() + detections.size(); row += detector_->columns) {
        const float *raw = row + FIRST_CLASS_COLUMN;
        std::transform(prior_.begin(), prior_.end(), raw, probabilities.begin(), std::multiplies());
        const double total = std::max(std::accumulate(probabilities.begin(), probabilities.end(), 0.0), 1e-12);
        for (size_t index : nameable_) missing[index] *= 1 - row[SCORE_COLUMN] * (probabilities[index] /= total);
        if (row[SCORE_COLUMN] >= detector_->threshold) listed_.push_back(named(row, probabilities));
    }
    visibility_.assign(prior_.size(), 0);
    for (size_t index : nameable_) {
        const double absent = std::clamp(missing[index], 1e-6, 1 - 1e-6), raw_odds = (1 - absent) / absent;
        const double odds = std::pow(raw_odds, detector_->visible_scale) * std::exp(detector_->visible_shift);
        visibility_[index] = odds / (1 + odds);
    }
}

Instrument InstrumentList::named(const float *row, const std::vector<double> &probabilities) const {
    const auto is_less_likely = [&](size_t one, size_t other) { return probabilities[one] < probabilities[other]; };
    const size_t best = *std::max_element(nameable_.begin(), nameable_.end(), is_less_likely);
    const std::string &name = detector_->classes[best];
    const bool is_named = probabilities[best] >= detector_->naming_threshold;
    const double confidence = row[SCORE_COLUMN] * (is_named ? probabilities[best] : 1);
    Instrument found{row, is_named ? name.c_str() : "unknown", confidence, {}};
    for (int axis = 0; axis < 2; axis++) {
        const double low = row[axis], high = row[axis + 2];
        const double tip = contains(detector_->tip_classes, name) ? row[4 + axis] : (low + high) / 2;
        found.tip[axis] = std::min(std::max(tip, low), high);
    }
    return found;
}

bool InstrumentList::is_other_surgery() const {
    double other = 0, all = 0;
    for (const Instrument &instrument : listed_) {
        const double score = instrument.row[SCORE_COLUMN];
        all += score;
        for (size_t index = 0; index < prior_.size(); index++)
            if (detector_->other_surgery.count(detector_->classes[index]))
                other += score * instrument.row[FIRST_CLASS_COLUMN + index];
    }
    return other > detector_->other_surgery_threshold * (all + BENEFIT_OF_DOUBT);
}

bool InstrumentList::covers(const Question &question) const {
    return question.kind == "tools" || contains(detector_->classes, question.subject);
}

RawAnswer InstrumentList::which_tools() const {
    std::set<std::string> names;
    for (const Instrument &instrument : listed_) names.insert(instrument.name);
    RawAnswer found{names.empty() ? "none" : "", 1, nullptr};
    for (const std::string &name : names) found.answer += (found.answer.empty() ? "" : ", ") + name;
    for (size_t index : nameable_)
        found.confidence *= names.count(detector_->classes[index]) ? visibility_[index] : 1 - visibility_[index];
    return found;
}

RawAnswer InstrumentList::answer(const Question &question) const {
    if (question.kind == "tools") return which_tools();
    const auto &classes = detector_->classes;
    const double visible = visibility_[std::find(classes.begin(), classes.end(), question.subject) - classes.begin()];
    const auto is_subject = [&](const Instrument &instrument) { return instrument.name == question.subject; };
    const auto instrument = std::find_if(listed_.begin(), listed_.end(), is_subject);
    if (instrument == listed_.end()) return {question.absent, 1 - visible, nullptr};
    const float *box = instrument->row;
    if (question.kind == "presence") return {"yes", visible, box};
    if (question.from_box) {
        const auto offset = [&](int axis) { return (static_cast<double>(box[axis]) + box[axis + 2] - 1) / 2; };
        const double scale = detector_->quadrant_scale;
        const auto sure = [&](int axis) { return 1 / (1 + std::exp(-scale * std::abs(offset(axis)))); };
        return {QUADRANTS[(offset(0) >= 0) + 2 * (offset(1) >= 0)], visible * sure(0) * sure(1), box};
    }
    const float *first = instrument->row + question.first_column;
    const float *best = std::max_element(first, first + question.present_answers.size());
    return {question.present_answers[best - first], visible * *best, box};
}

}  // namespace vqla
