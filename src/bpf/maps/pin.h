/* Maps as files in bpffs. */
#pragma once

#include <bpf/bpf.h>

int pin_create(int map_fd, const char *path);
/* Returns the map's descriptor. */
int pin_open(const char *path, struct bpf_map_info *info);
