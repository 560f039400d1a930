#include "run/shared_flags.h"

#include "base/text.h"

string_list shared_flags_filter(const struct shared_flags *flags, char **argv)
{
    string_list words = {0};

    for (; *argv; argv++) {
        bool is_withheld = false;

        array_each (flag, &flags->list)
            is_withheld |= flag->word == *argv && (flag->is_claimed || flag->need > flags->reached);
        if (!is_withheld)
            array_push(&words, *argv);
    }
    array_push(&words, NULL);
    return words;
}

bool shared_flags_withhold(const struct shared_flags *flags, enum flag_need need)
{
    array_each (flag, &flags->list) {
        if (flag->need > flags->reached && flag->need <= need && !flag->is_claimed)
            return true;
    }
    return false;
}

int shared_flags_release(struct shared_flags *flags, enum flag_need need)
{
    bool has_more = shared_flags_withhold(flags, need);

    flags->reached = MAX(flags->reached, need);
    array_each (flag, &flags->list) {
        if (flag->lacks_value && !flag->is_claimed && flag->need <= need)
            return fail("%s needs a value", flag->word);
    }
    return has_more ? flags->parse_again(flags->context) : 0;
}

static int fail_clash(const struct shared_flag *given, const char *flag)
{
    AUTO_FREE char *option = xstrdup(flag + strlen("--"));
    AUTO_FREE char *own = given->letter ? xformat(", and -%c for hookperf's", given->letter) : NULL;

    for (char *dash = option; (dash = strchr(dash, '-'));)
        *dash = '_';
    return fail("%s is both hookperf's flag and the script's option, and hookperf needs it before "
                "%s; write --set %s=VALUE for the script's%s",
                flag, given->need == NEEDED_FOR_SCRIPTS ? "scripts run" : "that is declared",
                option, own ?: "");
}

int shared_flags_claim(struct shared_flags *flags, const char *flag, const char **word)
{
    *word = NULL;
    array_each (given, &flags->list) {
        if (!starts_with(given->word, flag) || !strchr("=", given->word[strlen(flag)]))
            continue;
        if (!given->is_claimed && given->need <= flags->reached)
            return fail_clash(given, flag);
        given->is_claimed = true;
        *word = given->word;
    }
    return 0;
}
