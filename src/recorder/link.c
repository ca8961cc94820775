#include "recorder/link.h"

#include "base/clock.h"
#include "base/file.h"

#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* A message of any size travels as packets of at most this much. */
#define PACKET_BYTES (16 * KIB)
#define PACKET_DESCRIPTORS 128

struct packet_header {
    enum link_kind kind;
    uint32_t source, more;
};

union rights {
    char bytes[CMSG_SPACE(PACKET_DESCRIPTORS * sizeof(int))];
    struct cmsghdr header;
};

pid_t link_trusted_peer(int link)
{
    struct ucred peer;
    socklen_t size = sizeof peer;
    bool known = getsockopt(link, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0;
    return known && peer.uid == geteuid() ? peer.pid : 0;
}

void link_set_timeout(int link, int64_t nanoseconds)
{
    struct timeval limit = {nanoseconds / SECOND, nanoseconds % SECOND / MICROSECOND};
    setsockopt(link, SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
    setsockopt(link, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
}

int link_send(int link, enum link_kind kind, uint32_t source, const struct handover *content)
{
    size_t bytes_sent = 0, descriptors_sent = 0;
    for (struct packet_header header = {kind, source, true}; header.more;) {
        size_t size = MIN(content->bytes.length - bytes_sent, PACKET_BYTES);
        size_t count = MIN(content->descriptors.count - descriptors_sent, PACKET_DESCRIPTORS);
        struct iovec parts[] = {{&header, sizeof header},
                                {(char *)text_string(&content->bytes) + bytes_sent, size}};
        struct msghdr packet = {.msg_iov = parts, .msg_iovlen = COUNT_OF(parts)};
        union rights rights = {0};
        if (count) {
            rights.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(count * sizeof(int)),
                                             .cmsg_level = SOL_SOCKET,
                                             .cmsg_type = SCM_RIGHTS};
            memcpy(rights.bytes + CMSG_LEN(0), content->descriptors.items + descriptors_sent,
                   count * sizeof(int));
            packet.msg_control = &rights;
            packet.msg_controllen = CMSG_SPACE(count * sizeof(int));
        }
        bytes_sent += size;
        descriptors_sent += count;
        header.more =
            bytes_sent < content->bytes.length || descriptors_sent < content->descriptors.count;
        if (TEMP_FAILURE_RETRY(sendmsg(link, &packet, MSG_NOSIGNAL)) < 0)
            return errno == ECONNRESET ? -EPIPE : -errno;
    }
    return 0;
}

int link_send_bytes(int link, enum link_kind kind, const void *bytes, size_t size)
{
    return link_send(link, kind, 0, &(struct handover){.bytes = {(char *)bytes, size, size}});
}

int link_send_string(int link, enum link_kind kind, const char *string)
{
    return link_send_bytes(link, kind, string, string ? strlen(string) : 0);
}

int link_receive(int link, struct link_message *message)
{
    *message = (struct link_message){0};
    for (struct packet_header header = {.more = true}; header.more;) {
        char bytes[PACKET_BYTES];
        union rights rights = {0};
        struct iovec parts[] = {{&header, sizeof header}, {bytes, sizeof bytes}};
        struct msghdr packet = {.msg_iov = parts,
                                .msg_iovlen = COUNT_OF(parts),
                                .msg_control = &rights,
                                .msg_controllen = sizeof rights};
        ssize_t got = TEMP_FAILURE_RETRY(recvmsg(link, &packet, MSG_CMSG_CLOEXEC));
        if (got < (ssize_t)sizeof header)
            return got < 0 && errno == EAGAIN ? -EAGAIN : -EPIPE;
        text_append_bytes(&message->content.bytes, bytes, got - sizeof header);
        /* Descriptors beyond ulimit -n are dropped, which the source sees from their number. */
        for (size_t at = CMSG_LEN(0); packet.msg_controllen && at < rights.header.cmsg_len;
             at += sizeof(int))
            memcpy(ARRAY_PUSH(message->content.descriptors, -1), rights.bytes + at, sizeof(int));
        message->kind = header.kind;
        message->source = header.source;
    }
    return 0;
}

void handover_free(struct handover *handover)
{
    text_free(&handover->bytes);
    ARRAY_FREE(handover->descriptors);
}

void link_message_free(struct link_message *message)
{
    ARRAY_FOR_EACH(descriptor, message->content.descriptors)
        close_indirect(descriptor);
    handover_free(&message->content);
}
