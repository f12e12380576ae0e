#include "device_memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <map>

struct Allocation {
    char *pages;
    size_t page_bytes, bytes;
    int card;
};

namespace {

constexpr size_t PAGE = 4096, ALIGNMENT = 256;

// Never destroyed, since a library may free memory while the process exits.
auto &allocations = *new std::map<CUdeviceptr, Allocation>;
size_t used_bytes;

size_t round_up(size_t bytes, size_t unit) { return (bytes + unit - 1) / unit * unit; }

const Allocation *find(CUdeviceptr address, size_t bytes) {
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin())
        return nullptr;
    const auto &[start, allocation] = *--after;
    return address + bytes <= start + allocation.bytes ? &allocation : nullptr;
}

} // namespace

bool only_counts() { return getenv("STAND_IN_ONLY_COUNTS"); }

size_t total_bytes() {
    const char *megabytes = getenv("STAND_IN_MEGABYTES");
    return (megabytes ? strtoul(megabytes, nullptr, 10) : 512) << 20;
}

size_t free_bytes() { return total_bytes() - used_bytes; }

CUdeviceptr allocate(size_t bytes, int card) {
    if (bytes > free_bytes())
        return 0;
    const size_t page_bytes = round_up(bytes, PAGE);
    void *mapped = mmap(nullptr, page_bytes + 2 * PAGE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (mapped == MAP_FAILED)
        return 0;
    char *pages = static_cast<char *>(mapped) + PAGE;
    const auto address = reinterpret_cast<CUdeviceptr>(pages + page_bytes - round_up(bytes, ALIGNMENT));
    allocations[address] = {pages, page_bytes, bytes, card};
    used_bytes += bytes;
    if (Access access; !only_counts() && access.open(address, bytes))
        memset(pages, 0xff, page_bytes);
    return address;
}

bool release(CUdeviceptr address) {
    const auto found = allocations.find(address);
    if (found == allocations.end())
        return false;
    munmap(found->second.pages - PAGE, found->second.page_bytes + 2 * PAGE);
    used_bytes -= found->second.bytes;
    allocations.erase(found);
    return true;
}

int card_of(CUdeviceptr address) {
    const Allocation *allocation = find(address, 1);
    return allocation ? allocation->card : -1;
}

// Sizes and strides are far below the addresses that Linux gives out, and floats far above them.
bool is_host_pointer(uint64_t word) {
    unsigned char resident;
    return word >> 40 && !(word >> 47) && !find(word, 0) &&
           mincore(reinterpret_cast<void *>(word / PAGE * PAGE), 1, &resident) == 0;
}

bool Access::open(CUdeviceptr address, size_t bytes) {
    const Allocation *allocation = find(address, bytes);
    if (allocation && std::find(opened.begin(), opened.end(), allocation) == opened.end()) {
        mprotect(allocation->pages, allocation->page_bytes, PROT_READ | PROT_WRITE);
        opened.push_back(allocation);
    }
    return allocation != nullptr;
}

Access::~Access() {
    for (const Allocation *allocation : opened)
        mprotect(allocation->pages, allocation->page_bytes, PROT_NONE);
}
