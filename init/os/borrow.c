#include "init/os/borrow.h"

#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <unistd.h>

struct borrowed borrow_begin(const struct identity *identity)
{
    struct borrowed borrowed = { .uid = geteuid(), .gid = getegid() };

    borrowed.is_on = identity->uid != borrowed.uid || identity->gid != borrowed.gid;
    if (borrowed.is_on) {
        prctl(PR_GET_PDEATHSIG, &borrowed.parent_signal, 0, 0, 0);
        borrowed.dumpable = prctl(PR_GET_DUMPABLE, 0, 0, 0, 0);
        setfsgid(identity->gid);
        setfsuid(identity->uid);
    }
    return borrowed;
}

/* A change of ids clears the two settings. */
void borrow_end(const struct borrowed *borrowed)
{
    if (!borrowed->is_on)
        return;
    setfsuid(borrowed->uid);
    setfsgid(borrowed->gid);
    if (borrowed->parent_signal)
        prctl(PR_SET_PDEATHSIG, borrowed->parent_signal, 0, 0, 0);
    prctl(PR_SET_DUMPABLE, borrowed->dumpable, 0, 0, 0);
}
