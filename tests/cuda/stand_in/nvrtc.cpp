// A libnvrtc that hands the source to the stand-in's nvcc, and so to g++ and the system's own headers.
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace {

enum Status { SUCCESS = 0, COMPILATION_FAILED = 6 };

struct Program {
    std::string source, log = {}, image = {};
};

std::string contents_of(const std::string &path) {
    std::stringstream text;
    text << std::ifstream(path, std::ios::binary).rdbuf();
    return text.str();
}

std::string as_one_word(const std::string &text) {
    std::string word = " '";
    for (char letter : text)
        word += letter == '\'' ? "'\\''" : std::string(1, letter);
    return word + "'";
}

} // namespace

#define DEFINE_READER(part, member, spare)                                                                             \
    int nvrtcGet##part##Size(Program *program, size_t *size) {                                                         \
        return *size = program->member.size() + spare, SUCCESS;                                                        \
    }                                                                                                                  \
    int nvrtcGet##part(Program *program, char *to) {                                                                   \
        return memcpy(to, program->member.c_str(), program->member.size() + spare), SUCCESS;                           \
    }

extern "C" {

int nvrtcVersion(int *major, int *minor) { return *major = 12, *minor = 1, SUCCESS; }
int nvrtcCreateProgram(Program **program, const char *source) { return *program = new Program{source}, SUCCESS; }
int nvrtcDestroyProgram(Program **program) { return delete *program, SUCCESS; }

int nvrtcCompileProgram(Program *program, int count, const char *const *options) {
    std::string folder = std::filesystem::temp_directory_path() / "stand-in-XXXXXX", command = "nvcc";
    if (!mkdtemp(folder.data()))
        return COMPILATION_FAILED;
    std::ofstream(folder + "/kernel.cu") << program->source;
    for (int i = 0; i < count; i++)
        command += as_one_word(options[i]);
    const int status = system(("cd" + as_one_word(folder) + " && " + command + " kernel.cu > log 2>&1").c_str());
    program->log = contents_of(folder + "/log");
    program->image = contents_of(folder + "/kernel.cubin");
    std::filesystem::remove_all(folder);
    return status ? COMPILATION_FAILED : SUCCESS;
}

DEFINE_READER(ProgramLog, log, 1)
DEFINE_READER(CUBIN, image, 0)
}
