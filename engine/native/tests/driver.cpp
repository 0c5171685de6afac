// Calls the library as standard input tells it to. benchmarks/native_driver.py is the other end.
//
//     open PROVIDER THREADS COUNT QUESTION... PATH
//     tools NAME,NAME...
//     frame REPEATS FORMAT WIDTH HEIGHT MATRIX RANGE LEFT TOP RIGHT BOTTOM SIZE STRIDE SIZE STRIDE, then the planes
//
// Each gets one line back: the milliseconds that a call took, a tab, and the reply; or "error", a tab, and why.
#include <chrono>
#include <iostream>
#include <sstream>

#include "harness.hpp"

namespace {

template <typename Work>
void print_time(int repeats, Work work) {
    const auto start = std::chrono::steady_clock::now();
    for (int repeat = 0; repeat < repeats; repeat++) work();
    std::cout << std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count() / repeats;
}

void open(Session &session) {
    std::string provider, path;
    int threads;
    size_t count;
    std::cin >> provider >> threads >> count;
    std::vector<size_t> questions(count);
    for (size_t &question : questions) std::cin >> question;
    std::getline(std::cin >> std::ws, path);
    session.reset();
    print_time(1, [&] { session = make_session(open_model(path, provider, threads), questions); });
    std::cout << "\topen";
}

void use_tools(const Session &session) {
    std::string line;
    std::getline(std::cin >> std::ws, line);
    std::vector<std::string> names;
    std::vector<const char *> pointers;
    for (std::istringstream parts(line); std::getline(parts, line, ',');) names.push_back(line);
    for (const std::string &name : names) pointers.push_back(name.c_str());
    print_time(1, [&] { call(vqla_session_use_tools(session.get(), pointers.data(), pointers.size())); });
    std::cout << "\ttools";
}

void answer(const Session &session) {
    static std::vector<char> bytes;
    int repeats;
    vqla_frame frame;
    auto &[first, second] = frame.planes;
    auto &[left, top, right, bottom] = frame.picture;
    std::cin >> repeats >> frame.format >> frame.width >> frame.height >> frame.matrix >> frame.range;
    std::cin >> left >> top >> right >> bottom >> first.size >> first.stride >> second.size >> second.stride;
    bytes.resize(first.size + second.size);
    std::cin.ignore().read(bytes.data(), bytes.size());
    first.data = bytes.data();
    second.data = bytes.data() + first.size;
    Reply reply;
    print_time(repeats, [&] { reply.ask(session, frame); });
    std::cout << '\t' << reply.text();
}

}  // namespace

int main() {
    std::ios::sync_with_stdio(false);
    Session session;
    for (std::string command; std::cin >> command; std::cout << std::endl) try {
            command == "open" ? open(session) : command == "tools" ? use_tools(session) : answer(session);
        } catch (const Refusal &refusal) {
            std::cout << "error\t" << refusal.what();
        }
}
