#include "policy/git_helper.h"

#include "policy/decide.h"

/* git runs this with sh, and gives it lines such as host=example.com:8443. It has no single quote,
 * which would end the setting, and needs no other program. GitHub and GitLab take any user name. */
#define PROLOGUE                                                                                   \
    "'credential.helper=!f() { u=x-access-token; while IFS== read -r k v; do case $k in "          \
    "protocol) p=$v;; host) h=$v;; username) u=$v;; esac; done; "                                  \
    "case $h in *]) h=$h:443;; *:*) ;; *) h=$h:443;; esac; case $p://$h in "
#define EPILOGUE "*) return;; esac; printf \"username=%s\\npassword=%s\\n\" \"$u\" \"$t\"; }; f'"

/* A host's pattern has only characters that mean the same to the shell. */
static void add_cases(struct text *out, const struct credential *credential)
{
    for (size_t i = 0; i < credential->scopes.count; i++) {
        const struct host_pattern *host = &credential->hosts[i];

        text_printf(out, strchr(host->glob, ':') ? "https://\\[%s]:" : "https://%s:", host->glob);
        if (host->port == PORT_UNSTATED || host->port == PORT_ANY)
            text_puts(out, "*");
        else
            text_printf(out, "%d", host->port);
        text_printf(out, ") t=$%s;; ", credential->name);
    }
}

char *git_helper_settings(const struct sandbox *sandbox, const char *inherited)
{
    AUTO_TEXT struct text tokens = { 0 }, others = { 0 };

    for (size_t i = 0; i < sandbox->credential_count; i++) {
        const struct credential *credential = &sandbox->credentials[i];

        if (!credential_is_signing_key(credential))
            add_cases(strstr(credential->name, "TOKEN") ? &tokens : &others, credential);
    }
    if (tokens.length + others.length == 0)
        return NULL;
    return xformat("%s%s%s%s%s%s", inherited ? inherited : "", inherited ? " " : "", PROLOGUE,
                   text_string(&tokens), text_string(&others), EPILOGUE);
}
