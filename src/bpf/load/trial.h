/* Trying whether a program could be attached, without having one. */
#pragma once

struct target_files;

/* Succeeds if a program could be given that target now. */
int trial_attach(const char *target, struct target_files *files);
