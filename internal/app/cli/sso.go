package cli

import (
	"errors"
	"net"
	"net/url"

	"github.com/spf13/pflag"

	"github.com/shardhelm/shardhelm/internal/app/sso"
)

// clientSecretVariable holds the console's secret at the provider. Like the token, it has no flag.
const clientSecretVariable = "SHARDHELM_OIDC_CLIENT_SECRET" //nolint:gosec // a variable's name

// ssoSettings are the flags for single sign-on.
type ssoSettings struct{ sso.Config }

func (s *ssoSettings) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&s.Issuer, "oidc-issuer", "", "`URL` of an OpenID Connect provider, for single sign-on; the client's secret is "+clientSecretVariable)
	flags.StringVar(&s.ClientID, "oidc-client-id", "", "the console's client `ID` at the provider")
	flags.StringSliceVar(&s.Scopes, "oidc-scope", []string{"profile", "email"}, "`scopes` to ask for besides openid")
	flags.StringVar(&s.GroupsClaim, "oidc-groups-claim", "groups", "`claim` of the ID token that lists a user's groups")
	flags.StringSliceVar(&s.AdminGroups, "oidc-admin-group", nil, "`groups` whose members are admins")
	flags.StringSliceVar(&s.OperatorGroups, "oidc-operator-group", nil, "`groups` whose members are operators")
	flags.StringSliceVar(&s.ViewerGroups, "oidc-viewer-group", nil, "`groups` whose members are viewers")
}

func (s *ssoSettings) check() error {
	groups := len(s.AdminGroups) + len(s.OperatorGroups) + len(s.ViewerGroups)
	switch {
	case s.Issuer == "" && s.ClientID == "" && groups == 0:
		return nil
	case s.Issuer == "" || s.ClientID == "":
		return errors.New("single sign-on needs both --oidc-issuer and --oidc-client-id")
	case groups == 0:
		return errors.New("single sign-on needs --oidc-admin-group, --oidc-operator-group or --oidc-viewer-group, or it would let nobody in")
	}
	issuer, err := url.Parse(s.Issuer)
	if err != nil || issuer.Host == "" || issuer.Scheme != "https" && (issuer.Scheme != "http" || !isLoopback(issuer.Hostname())) {
		return errors.New("--oidc-issuer must look like https://login.example.com; plain http is only for a provider on this machine")
	}
	return nil
}

func isLoopback(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

// provider returns nil if there is no single sign-on.
func (s *ssoSettings) provider(env Env) *sso.Provider {
	if s.Issuer == "" {
		return nil
	}
	config := s.Config
	config.ClientSecret = env.Getenv(clientSecretVariable)
	return sso.New(config)
}
