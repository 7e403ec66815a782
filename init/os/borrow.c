#include "init/os/borrow.h"

#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <unistd.h>

struct borrowed borrow_begin(const struct identity *identity)
{
    struct borrowed borrowed = { .is_on =
                                     identity->uid != geteuid() || identity->gid != getegid() };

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
    setfsuid(geteuid());
    setfsgid(getegid());
    prctl(PR_SET_PDEATHSIG, borrowed->parent_signal, 0, 0, 0);
    prctl(PR_SET_DUMPABLE, borrowed->dumpable, 0, 0, 0);
}
