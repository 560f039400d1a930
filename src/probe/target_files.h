/*
 * The binaries of a run's target: those that its processes map, those that its command is likely
 * to, and those that come later. The list only grows, so whoever has set a probe remembers how long
 * it was then. Nothing is looked at until a probe asks.
 */
#pragma once

#include "elf/file.h"
#include "probe/target_file.h"
#include "stream/mappings.h"

struct binary;
struct target_files;

/* With a zeroed one there is no target. */
struct files_source {
    char **command;     /* NULL unless that is the target */
    bool is_open_ended; /* the target may well start any program of this machine */
    int_list (*list_processes)(const void *context);
    const void *context;
};

struct target_files *target_files_new(struct files_source source);
void target_files_free(struct target_files *files);

/* `files` may be NULL. */
size_t target_files_count(const struct target_files *files);

/* Comes before target_files_named() for a new probe. It may add to the list. */
void target_files_prepare(struct target_files *files, const char *name);

struct named_file {
    struct target_file *file;
    enum name_fit fit;
};

typedef ARRAY(struct named_file) named_files;

/* Those from index `first` on that the name stands for, with the best fits first. */
named_files target_files_named(struct target_files *files, const char *name, size_t first);

/* As binary_open(), for the first file that the name stands for. `files` may be NULL. */
int target_files_open_first(struct target_files *files, const char *name, struct binary *binary);

/* Whether a file that is no version of `own` offers the loader a function by that symbol. */
bool target_files_replace(struct target_files *files, const struct elf_file *own,
                          const char *symbol);

/* Whether a signal's handler or a cancellation may unwind the stack, from any instruction. */
bool target_files_may_unwind_anywhere(struct target_files *files);

/* A mapping of code, from the stream. */
void target_files_note(struct target_files *files, int pid, const struct mapping *mapping,
                       uint64_t time);

/*
 * The user has asked for a probe in the files of that name, and it is in `file`, which may be NULL.
 * `probe` describes it for target_files_explain().
 */
void target_files_expect(struct target_files *files, const char *name, const char *probe,
                         struct target_file *file);

/* Whether anything has been looked at since target_files_rest(). */
bool target_files_are_stirred(const struct target_files *files);
/* Call when all probes have had the new files. It tells of the calls that they have missed there.
 */
void target_files_rest(struct target_files *files, bool has_ended);

/* At the end: tells of the probes whose files nobody has mapped. Fails if a name fitted none. */
int target_files_explain(const struct target_files *files);
