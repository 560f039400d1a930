#include "script/points.h"

#define POINT_INFO(id, name, argument, breakable, summary) {#name, #argument, breakable, summary},

const struct hp_point_info hp_points[HP_POINT_COUNT] = {HP_POINTS(POINT_INFO)};
