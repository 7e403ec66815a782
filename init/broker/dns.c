#include "init/broker/dns.h"

#define TTL 60

bool dns_query_parse(struct dns_query *out, const uint8_t *bytes, size_t length)
{
    ares_dns_rec_type_t type;
    ares_dns_class_t class;
    const char *name;

    *out = (struct dns_query){ 0 };
    if (ares_dns_parse(bytes, length, 0, &out->record) != ARES_SUCCESS)
        return false;
    if ((ares_dns_record_get_flags(out->record) & ARES_FLAG_QR) ||
        ares_dns_record_query_get(out->record, 0, &name, &type, &class) != ARES_SUCCESS) {
        dns_query_free(out);
        return false;
    }
    out->wants_ipv4 = type == ARES_REC_TYPE_A;
    if (ares_dns_record_get_opcode(out->record) != ARES_OPCODE_QUERY || class != ARES_CLASS_IN)
        out->fault = ARES_RCODE_NOTIMP;
    else if (host_parse_name(&out->host, name, strlen(name)) || out->host.is_address)
        out->fault = ARES_RCODE_NXDOMAIN;
    return true;
}

void dns_query_free(struct dns_query *query)
{
    ares_dns_record_destroy(query->record);
    query->record = NULL;
}

static bool add_address(ares_dns_record_t *reply, const char *name, const struct address *address)
{
    struct sockaddr_storage spelled;
    ares_dns_rr_t *answer;

    address_to_socket(address, 0, &spelled);
    return ares_dns_record_rr_add(&answer, reply, ARES_SECTION_ANSWER, name, ARES_REC_TYPE_A,
                                  ARES_CLASS_IN, TTL) == ARES_SUCCESS &&
           ares_dns_rr_set_addr(answer, ARES_RR_A_ADDR,
                                &((struct sockaddr_in *)&spelled)->sin_addr) == ARES_SUCCESS;
}

void dns_write_reply(struct text *out, const struct dns_query *query, ares_dns_rcode_t code,
                     const struct address *address)
{
    unsigned short flags =
        ARES_FLAG_QR | ARES_FLAG_RA | (ares_dns_record_get_flags(query->record) & ARES_FLAG_RD);
    ares_dns_record_t *reply = NULL;
    ares_dns_rec_type_t type;
    ares_dns_class_t class;
    unsigned char *bytes = NULL;
    const char *name;
    size_t length;

    if (ares_dns_record_query_get(query->record, 0, &name, &type, &class) == ARES_SUCCESS &&
        ares_dns_record_create(&reply, ares_dns_record_get_id(query->record), flags,
                               ares_dns_record_get_opcode(query->record), code) == ARES_SUCCESS &&
        ares_dns_record_query_add(reply, name, type, class) == ARES_SUCCESS &&
        (!address || add_address(reply, name, address)) &&
        ares_dns_write(reply, &bytes, &length) == ARES_SUCCESS)
        text_add(out, bytes, length);
    ares_free_string(bytes);
    ares_dns_record_destroy(reply);
}
