/*
 * Usage: rings RINGS SAMPLES >FILE
 * Writes a recording as a machine with that many busy CPUs would give it: round by round, each
 * ring's samples together, so that samples next in time are never next in the file.
 */
#include <linux/perf_event.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define HEADER_ATTR 64
#define FINISHED_ROUND 68
#define ROUND_SAMPLES 32768

int main(int argc, char **argv)
{
    uint64_t rings = argc > 2 ? strtoull(argv[1], NULL, 10) : 1;
    uint64_t samples = argc > 2 ? strtoull(argv[2], NULL, 10) : 0;
    const struct {
        char magic[8];
        uint64_t size;
        struct perf_event_header header;
        struct perf_event_attr attr;
    } start = {
        {'P', 'E', 'R', 'F', 'I', 'L', 'E', '2'},
        16,
        {HEADER_ATTR, 0, sizeof(start.header) + sizeof(start.attr)},
        {
            .type = PERF_TYPE_SOFTWARE,
            .size = sizeof(start.attr),
            .sample_period = 1,
            .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU,
        },
    };
    const struct perf_event_header round = {FINISHED_ROUND, 0, sizeof(round)};

    fwrite(&start, sizeof(start), 1, stdout);
    for (uint64_t first = 0; first < samples; first += ROUND_SAMPLES) {
        for (uint64_t ring = 0; ring < rings; ring++) {
            for (uint64_t n = first + ring; n < first + ROUND_SAMPLES && n < samples; n += rings) {
                const struct {
                    struct perf_event_header header;
                    uint64_t ip;
                    uint32_t pid, tid;
                    uint64_t time, cpu;
                } sample = {{PERF_RECORD_SAMPLE, 0, sizeof(sample)}, 1, 1, 1, 1000 + n * 100, ring};

                fwrite(&sample, sizeof(sample), 1, stdout);
            }
        }
        fwrite(&round, sizeof(round), 1, stdout);
    }
    return 0;
}
