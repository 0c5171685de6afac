// The list of instruments, and the rule by which answers about tools are read from it: instruments.py for C.
#pragma once

#include "description.hpp"

namespace vqla {

struct Instrument {
    const float *row;  // of `detections`
    const char *name;
    double confidence, tip[2];
};

struct RawAnswer {
    std::string answer;
    double confidence;
    const float *box;  // in 0..1 of the ROI, or null
};

class InstrumentList {
public:
    // An empty `in_use` allows every name.
    InstrumentList(const Detector &detector, const std::vector<std::string> &in_use);

    // What follows is about these detections, which must outlast it.
    void read(const std::vector<float> &detections);

    bool is_other_surgery() const;
    const std::vector<Instrument> &listed() const { return listed_; }
    bool covers(const Question &question) const;
    RawAnswer answer(const Question &question) const;

private:
    Instrument named(const float *row, const std::vector<double> &probabilities) const;
    RawAnswer which_tools() const;

    const Detector *detector_;
    std::vector<double> prior_, visibility_;  // of each class
    std::vector<size_t> nameable_;
    std::vector<Instrument> listed_;
};

}  // namespace vqla
