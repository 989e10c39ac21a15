provider LockedAllocator {
    probe alloc(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
    probe dealloc(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
    probe realloc(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
    probe alloc_locked(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
    probe dealloc_locked(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
    probe realloc_locked(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
    probe context(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
};

provider AllocFlame {
    probe stack(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t);
};
