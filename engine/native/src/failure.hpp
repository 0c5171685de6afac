// The library's own exception. vqla.cpp turns it into a vqla_error.
#pragma once

#include <stdexcept>
#include <string>

#include "vqla.h"

namespace vqla {

struct Failure : std::runtime_error {
    Failure(int32_t code, const std::string &message) : std::runtime_error(message), code(code) {}
    int32_t code;
};

template <typename Pointee>
void require(const Pointee *pointer, const char *name) {
    if (!pointer) throw Failure(VQLA_ERROR_ARGUMENT, std::string(name) + " is NULL; pass a valid pointer");
}

}  // namespace vqla
