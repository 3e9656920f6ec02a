/* Prints the most GOPS of 8-bit multiply-adds that one x86 core does, with no memory in the way. */
#include <stdio.h>
#include <time.h>

#if defined(__AVX512VNNI__)
#define STEP(sum) "vpdpbusd %%zmm14, %%zmm15, %%zmm" #sum "\n"
#define MACS 64
#elif defined(__AVXVNNI__)
#define STEP(sum) "%{vex%} vpdpbusd %%ymm14, %%ymm15, %%ymm" #sum "\n"
#define MACS 32
#else
/* Without VNNI, 32-bit sums of bytes take three instructions. */
#define STEP(sum)                                                                                  \
    "vpmaddubsw %%ymm14, %%ymm15, %%ymm12\n vpmaddwd %%ymm13, %%ymm12, %%ymm12\n"                  \
    "vpaddd %%ymm12, %%ymm" #sum ", %%ymm" #sum "\n"
#define MACS 32
#endif

static double now_s(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

int main(void) {
    const long loops = 100000000, steps = 12;
    double start = now_s();
    for (long loop = 0; loop < loops; loop++)
        __asm__ volatile(STEP(0) STEP(1) STEP(2) STEP(3) STEP(4) STEP(5) STEP(6) STEP(7) STEP(8)
                             STEP(9) STEP(10) STEP(11)::);
    double seconds = now_s() - start;
    printf("%f\n", 2.0 * MACS * steps * loops / seconds / 1e9);
}
