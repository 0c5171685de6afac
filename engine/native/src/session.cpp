#include "session.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "failure.hpp"

namespace vqla {
namespace {

using std::to_string;

constexpr const char *INPUTS[] = {"picture", "questions"};
constexpr const char *OUTPUTS[] = {"probabilities", "boxes", "signal", "detections"};

std::vector<int32_t> checked_rows(const size_t *questions, size_t count, size_t known) {
    if (!questions && !count) {
        std::vector<int32_t> all(known);
        std::iota(all.begin(), all.end(), 0);
        return all;
    }
    require(questions, "questions");
    if (count < 1 || count > VQLA_MAX_QUESTIONS)
        throw Failure(VQLA_ERROR_QUESTION,
                      to_string(count) + " questions were given; ask from 1 to " + to_string(VQLA_MAX_QUESTIONS));
    if (const size_t highest = *std::max_element(questions, questions + count); highest >= known)
        throw Failure(VQLA_ERROR_QUESTION,
                      "there is no question " + to_string(highest) + "; use 0 to " + to_string(known - 1));
    return {questions, questions + count};
}

// Sizes `values`, and makes a tensor that is a view of them.
template <typename Element>
Ort::Value tensor(std::vector<Element> &values, const std::vector<int64_t> &shape) {
    values.resize(std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies()));
    const auto host = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    return Ort::Value::CreateTensor(host, values.data(), values.size(), shape.data(), shape.size());
}

bool is_finite(const std::vector<float> &values) {
    return std::isfinite(std::accumulate(values.begin(), values.end(), 0.0));
}

int32_t status_of(float signal) {
    return signal >= 0.5f ? VQLA_STATUS_OK : signal >= 0.25f ? VQLA_STATUS_NOT_SURGERY : VQLA_STATUS_NO_SIGNAL;
}

// A tool is not-visible only if that is more likely than all other answers together.
size_t choose_answer(const float *probabilities, size_t count, size_t not_visible) {
    if (not_visible < count && probabilities[not_visible] > 0.5f) return not_visible;
    size_t best = 0;
    for (size_t number = 1; number < count; number++)
        if (number != not_visible && (best == not_visible || probabilities[number] > probabilities[best]))
            best = number;
    return best;
}

double rounded(double value, double steps) { return std::nearbyint(value * steps) / steps; }

// A box or a point, from fractions of the ROI.
template <typename Fraction, size_t Count>
void to_pixels(const Fraction *fractions, const vqla_rectangle &roi, double (&pixels)[Count]) {
    for (size_t at = 0; at < Count; at++) {
        const double start = at % 2 ? roi.top : roi.left, stop = at % 2 ? roi.bottom : roi.right;
        pixels[at] = rounded(fractions[at] * (stop - start) + start, 10);
    }
}

}  // namespace

Session::Session(std::shared_ptr<const Model> model, const size_t *questions, size_t count)
    : model_(std::move(model)),
      resizer_(model_->description().input),
      rows_(checked_rows(questions, count, model_->description().questions.size())) {
    const Description &description = model_->description();
    const int64_t asked = rows_.size(), answers = description.answers.size();
    inputs_.push_back(tensor(input_, {description.input.height, description.input.width, 3}));
    inputs_.push_back(tensor(rows_, {asked}));
    outputs_.push_back(tensor(probabilities_, {asked, answers}));
    outputs_.push_back(tensor(boxes_, {asked, 4}));
    outputs_.push_back(tensor(signal_, {1}));
    if (const auto &detector = description.detector) {
        outputs_.push_back(tensor(detections_, {VQLA_MAX_TOOLS, static_cast<int64_t>(detector->columns)}));
        use_tools({});
    }
    try {
        network_ = model_->network(asked);
        run();  // also shows that the outputs are as described
        run();  // ONNX Runtime plans its memory on the first run, and takes it on the second
    } catch (const Ort::Exception &error) {
        model_->cannot_run(error.what());
    }
}

void Session::run() {
    network_->Run(Ort::RunOptions(nullptr), INPUTS, inputs_.data(), inputs_.size(), OUTPUTS, outputs_.data(),
                  outputs_.size());
}

void Session::use_tools(const std::vector<std::string> &names) {
    const auto &detector = model_->description().detector;
    if (!detector) throw Failure(VQLA_ERROR_QUESTION, model_->path() + ": gives no list of instruments to limit");
    const std::lock_guard lock(turn_);
    instruments_ = InstrumentList(*detector, names);
}

vqla_result Session::answer(const vqla_frame &frame, vqla_answer *answers, size_t capacity, vqla_tools &tools) {
    if (capacity < rows_.size())
        throw Failure(VQLA_ERROR_ARGUMENT, "there is room for " + to_string(capacity) + " answers; make room for " +
                                               to_string(rows_.size()));
    const Source source = checked_source(frame);
    const std::lock_guard lock(turn_);
    resizer_.preprocess(source, input_.data());
    run();
    if (!is_finite(probabilities_) || !is_finite(boxes_) || !is_finite(signal_) || !is_finite(detections_))
        throw Failure(VQLA_ERROR_MODEL,
                      model_->path() + ": the model gave a NaN; export it again, or train it again if that fails");
    tools.is_listed = instruments_.has_value();
    if (const int32_t status = status_of(signal_[0]); status != VQLA_STATUS_OK) return {status, 0};
    if (instruments_) {
        instruments_->read(detections_);
        if (instruments_->is_other_surgery()) return {VQLA_STATUS_OTHER_SURGERY, 0};
        for (const Instrument &instrument : instruments_->listed()) {
            vqla_tool &tool = tools.items[tools.count++];
            tool = {instrument.name, rounded(instrument.confidence, 1e4), {}, {}};
            to_pixels(instrument.row, source.roi, tool.box_xyxy);
            to_pixels(instrument.tip, source.roi, tool.tip_xy);
        }
    }
    for (size_t asked = 0; asked < rows_.size(); asked++) answers[asked] = answer_to(asked, source.roi);
    return {VQLA_STATUS_OK, rows_.size()};
}

RawAnswer Session::direct_answer(size_t asked) const {
    const Description &description = model_->description();
    const float *probabilities = &probabilities_[asked * description.answers.size()];
    const size_t chosen = choose_answer(probabilities, description.answers.size(), description.not_visible);
    return {description.answers[chosen], probabilities[chosen], &boxes_[4 * asked]};
}

vqla_answer Session::answer_to(size_t asked, const vqla_rectangle &roi) const {
    const Question &question = model_->description().questions[rows_[asked]];
    const bool is_listed = instruments_ && instruments_->covers(question);
    const auto [text, confidence, box] = is_listed ? instruments_->answer(question) : direct_answer(asked);
    const bool has_box = box && question.has_box && text != question.absent;
    vqla_answer answer{question.text.c_str(), model_->kept(text), rounded(confidence, 1e4), has_box, {}};
    if (has_box) to_pixels(box, roi, answer.box_xyxy);
    return answer;
}

}  // namespace vqla
