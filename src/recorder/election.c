#include "recorder/election.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "recorder/link.h"
#include "recorder/recorder.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#define ANSWER_TIMEOUT (10 * SECOND)

/* An abstract name: it is no file, so nothing is left behind. */
static struct sockaddr_un address_of(const struct run_request *request,
                                     const struct run_identity *identity, unsigned overflow)
{
    uint64_t key = hash_string(identity->key ^ identity->node_key, FLOPSIGHT_VERSION);
    AUTO_FREE char *here = request->folder && request->folder[0] != '/' ? getcwd(NULL, 0) : NULL;
    key = hash_string(hash_string(key, here ?: ""), request->folder ?: "");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "flopsight/%u/%016" PRIx64 "/%u",
             geteuid(), key, overflow);
    return address;
}

static socklen_t size_of(const struct sockaddr_un *address)
{
    return (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + strlen(address->sun_path + 1));
}

static int new_socket(void)
{
    return socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
}

int election_connect(const struct run_request *request, const struct run_identity *identity,
                     unsigned overflow, pid_t *started, struct error *error)
{
    struct sockaddr_un address = address_of(request, identity, overflow);
    /* Between another's bind and its listen, the name can be neither taken nor reached. */
    for (int64_t deadline = clock_now() + ANSWER_TIMEOUT; clock_now() < deadline; sched_yield()) {
        AUTO_CLOSE int listener = new_socket();
        AUTO_CLOSE int link = new_socket();
        if (listener < 0 || link < 0)
            return error_from_errno(error, "cannot make a socket");
        bool won = bind(listener, &address, size_of(&address)) == 0;
        if (won ? listen(listener, SOMAXCONN) < 0 : errno != EADDRINUSE)
            return error_from_errno(error, "cannot listen for the node's other ranks");
        link_set_timeout(link, ANSWER_TIMEOUT);
        if (connect(link, &address, size_of(&address)) < 0)
            continue;
        if (!link_trusted_peer(link))
            return error_set(error, EACCES, "another user holds the recorder's socket");
        if (won && (*started = fork()) < 0)
            return error_from_errno(error, "cannot start the recorder");
        if (won && *started == 0)
            recorder_main(request, identity, listener);
        return take_descriptor(&link);
    }
    return error_set(error, ETIMEDOUT, "cannot reach the node's recorder");
}
