// Uses the templates that libstdc++ declares `extern`, and prints "1.5 7 ab!".
#include <complex>
#include <fstream>
#include <iomanip>
#include <iostream>
#include <locale>
#include <sstream>
#include <string>

template <typename Char> static std::basic_string<Char> edit(std::basic_string<Char> text) {
    std::basic_stringstream<Char> stream(text);
    std::basic_ifstream<Char> file("/dev/null");
    std::basic_string<Char> word;

    stream >> word;
    std::getline(file, text);
    word.insert(word.end(), Char('!'));
    return word.substr(0, 3) + text;
}

int main() {
    std::cout.imbue(std::locale::classic());
    std::cout << std::setprecision(2) << std::abs(std::complex<double>(1.5)) << ' '
              << edit(std::wstring(L"abc d")).size() + std::to_string(1000).size() << ' '
              << edit(std::string("ab cd")) << std::endl;
}
