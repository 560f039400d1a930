#include "probe/probe.h"

#include <stdio.h>

#include "base/log.h"
#include "probe/scopes.h"

bool probe_sites_coincide(const struct probe_site *a, const struct probe_site *b)
{
    if (a->offset != b->offset || !a->binary != !b->binary)
        return false;
    return a->binary == b->binary || (a->binary->file.inode == b->binary->file.inode &&
                                      a->binary->file.device == b->binary->file.device);
}

bool probe_site_is_in_variant(const struct probe *probe, const struct probe_site *site)
{
    return probe->scopes->list.items[site->scope].entry.is_variant;
}

bool probe_pairs_hits(const struct probe *probe)
{
    array_each (site, &probe->sites) {
        if (site->role & SITE_NEEDS_PAIRING)
            return true;
    }
    return false;
}

void probe_add_caveat(struct probe *probe, const char *format, ...)
{
    char text[512];

    WITH_ARGUMENTS(format, vsnprintf(text, sizeof(text), format, arguments));
    array_push(&probe->caveats, xstrdup(text));
}

void probe_tell_caveat(const struct probe *probe)
{
    if (probe->repeats_returns)
        log_notice("%s: one of its variants calls another, and such a call returns twice; use a "
                   "kernel hook",
                   probe->spec.name);
    array_each (caveat, &probe->caveats)
        log_notice("%s: %s", probe->spec.name, *caveat);
}

void probe_free(struct probe *probe)
{
    if (!probe)
        return;
    array_each (site, &probe->sites)
        array_free(&site->fetches);
    array_free(&probe->sites);
    scopes_free(probe->scopes);
    probe_spec_free(&probe->spec);
    string_list_free(&probe->caveats);
    free(probe->text);
    free(probe->symbol);
    free(probe);
}

void probe_list_free(probe_list *probes)
{
    array_each (probe, probes)
        probe_free(*probe);
    array_free(probes);
}
