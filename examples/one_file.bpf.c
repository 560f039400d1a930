/* A tool in one file: sudo hookperf record -s one_file.bpf.c -e cpu-clock -- make */
#include <linux/bpf.h>

#include <bpf/bpf_helpers.h>
#include <hookperf.bpf.h>

__u64 started, samples;

SEC("perfhook:record_start")
int begin(void *unused)
{
    started = bpf_ktime_get_ns();
    return 0; /* anything else cancels the run */
}

SEC("perfhook:record_end")
int finish(struct hp_record_end *run)
{
    samples = run->samples;
    return 0;
}

HOOKPERF_LUA("local globals = (...).globals\n"
             "hp.on('record_end', function()\n"
             "  print(globals.samples .. ' samples since ' .. hp.time(globals.started) .. ' ns')\n"
             "end)\n");
