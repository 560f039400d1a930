/*
 * Usage: logs SECONDS. Writes, parses and sums up the lines of a web server's log. Like most
 * optimized C++, it spends its time in code of the standard library that has been inlined.
 */
#include <algorithm>
#include <ctime>
#include <map>
#include <random>
#include <regex>
#include <sstream>
#include <unordered_map>

static std::string make_line(std::mt19937 &random)
{
    std::ostringstream line;

    line << "10.0." << random() % 8 << '.' << random() % 256 << " GET /item/" << random() % 500
         << ' ' << std::lognormal_distribution<>(3, 1)(random);
    return line.str();
}

static size_t summarize(std::mt19937 &random)
{
    const std::regex form(R"(([\d.]+) (GET|POST) (\S+) ([\d.]+))");
    std::map<std::string, std::vector<double>> times;
    std::unordered_map<std::string, int> clients;
    std::smatch parts;

    for (int i = 0; i < 200; i++) {
        std::string line = make_line(random);

        if (std::regex_match(line, parts, form)) {
            clients[parts[1]]++;
            times[parts[3]].push_back(std::stod(parts[4]));
        }
    }
    for (auto &path : times)
        std::sort(path.second.begin(), path.second.end());
    return times.size() + clients.size();
}

int main(int count, char **arguments) // NOLINT(bugprone-exception-escape)
{
    double seconds = count > 1 ? std::stod(arguments[1]) : 1;
    std::mt19937 random; // NOLINT(cert-msc32-c,cert-msc51-cpp): each run does the same work
    size_t sum = 0;

    while (static_cast<double>(clock()) < seconds * CLOCKS_PER_SEC)
        sum += summarize(random);
    return sum == 0;
}
