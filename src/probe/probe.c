#include "probe/probe.h"

#include "base/log.h"
#include "probe/scopes.h"

bool probe_sites_coincide(const struct probe_site *a, const struct probe_site *b)
{
    if (a->offset != b->offset || !a->binary != !b->binary)
        return false;
    return a->binary == b->binary || (a->binary->file.inode == b->binary->file.inode &&
                                      a->binary->file.device == b->binary->file.device);
}

bool probe_pairs_hits(const struct probe *probe)
{
    array_each (site, &probe->sites) {
        if (site->role & SITE_NEEDS_PAIRING)
            return true;
    }
    return false;
}

void probe_tell_caveat(const struct probe *probe)
{
    if (probe->caveat)
        log_notice("%s: %s", probe->spec.name, probe->caveat);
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
