// A model with its questions chosen, and the rule of reading.py that turns its outputs into answers.
#pragma once

#include <mutex>

#include "instruments.hpp"
#include "model.hpp"
#include "resize.hpp"

namespace vqla {

class Session {
public:
    Session(std::shared_ptr<const Model> model, const size_t *questions, size_t count);

    void use_tools(const std::vector<std::string> &names);
    vqla_result answer(const vqla_frame &frame, vqla_answer *answers, size_t capacity, vqla_tools &tools);

private:
    void run();
    RawAnswer direct_answer(size_t asked) const;
    vqla_answer answer_to(size_t asked, const vqla_rectangle &roi) const;

    std::shared_ptr<const Model> model_;  // first, since all that follows must be freed before it
    std::shared_ptr<Ort::Session> network_;
    std::mutex turn_;
    Resizer resizer_;
    std::optional<InstrumentList> instruments_;
    std::vector<int32_t> rows_;
    std::vector<uint8_t> input_;
    std::vector<float> probabilities_, boxes_, signal_, detections_;
    std::vector<Ort::Value> inputs_, outputs_;  // views of the vectors above
};

}  // namespace vqla
