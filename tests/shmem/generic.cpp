// C++: overloads, and a copy of every kind of static state for each PE.
#include <mpp/shmem.h>

#include <iomanip>
#include <iostream>
#include <stdexcept>
#include <thread>

#include "check.h"

template <class T> struct Counted {
    static inline T count;
};

// Runs before `main`, and makes a collective call.
static struct Library {
    Library() { shmem_init(); }
    ~Library() { pass(); }
} library;

int main() {
    std::ios::sync_with_stdio(false);
    shmem_atomic_add(&Counted<long>::count, ME + 1, NEXT);
    std::thread([] { shmem_p(&Counted<double>::count, 0.5, NEXT); }).join();
    std::cout << std::setprecision(ME + 1);
    shmem_barrier_all();
    CHECK(Counted<long>::count == PREVIOUS + 1 && Counted<double>::count == 0.5 && std::cout.precision() == ME + 1);
    try {
        std::cout << "o" << std::flush;
        shmem_sync(WORLD);
        throw std::runtime_error("k");
    } catch (const std::exception &error) {
        std::cout << error.what() << std::endl;
    }
}
