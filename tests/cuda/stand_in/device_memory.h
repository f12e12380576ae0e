// Owns the stand-in's device memory. Each allocation ends at a guard page, and is unreadable between driver calls.
#pragma once

#include <cuda.h>

#include <vector>

struct Allocation;

// Zero if the card is full. Fresh memory reads as NaN.
CUdeviceptr allocate(size_t bytes, int card);
bool release(CUdeviceptr address);
// Negative if the address is in no allocation.
int card_of(CUdeviceptr address);
// Under STAND_IN_ONLY_COUNTS no work is done and no memory touched, so that a model can have its real size.
bool only_counts();

size_t total_bytes();
size_t free_bytes();

// Whether this is the address of memory that the host has mapped for itself.
bool is_host_pointer(uint64_t word);

// Makes allocations readable and writable for as long as it lives.
class Access {
  public:
    // False unless all of the bytes lie in one allocation.
    bool open(CUdeviceptr address, size_t bytes);
    ~Access();

  private:
    std::vector<const Allocation *> opened;
};
