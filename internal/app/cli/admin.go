package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/internal/cluster"
	"github.com/shardhelm/shardhelm/views"
)

// passwordVariable holds an admin's password. Like the token, it has no flag.
const passwordVariable = "SHARDHELM_ADMIN_PASSWORD" //nolint:gosec // a variable's name

// linkLifetime is short because a server's output usually ends up in a log.
const linkLifetime = 15 * time.Minute

func adminCommand(env Env) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "admin NAME --coordinator URL",
		Short: "Make an admin, or reset one's password",
		Long: "Make an admin of a new or an existing account, and end that account's sign-ins.\n" +
			"Its password becomes " + passwordVariable + ". Without that, a link is printed at which to choose one.",
		Args: cobra.ExactArgs(1),
	}
	url := coordinatorFlag(cmd)
	base := cmd.Flags().String("public-url", "http://"+defaultAddress, "`URL` at which browsers find the console")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, password := cmd.Context(), env.Getenv(passwordVariable)
		return withCluster(ctx, *url, cluster.DefaultMaxConnections, func(c *cluster.Cluster) error {
			accounts := auth.New(c, "")
			name, err := accounts.ResetAdmin(ctx, args[0], password)
			if err != nil {
				return err
			}
			fmt.Fprintf(env.Stdout, "%s is an admin.\n", name)
			if password != "" {
				return nil
			}
			return env.printLink(ctx, accounts, signInLink{base: *base, account: name, next: views.ProfilePath, lifetime: linkLifetime})
		})
	}
	return cmd
}

// signInLink describes a link that signs in to an account and leads to a page.
type signInLink struct {
	base, account, next string
	lifetime            time.Duration
}

func (env Env) printLink(ctx context.Context, accounts *auth.Service, link signInLink) error {
	key, err := accounts.NewLink(ctx, link.account, link.lifetime)
	if err != nil {
		return fmt.Errorf("make a sign-in link: %w", err)
	}
	if link.next != "" {
		key += "&next=" + link.next
	}
	fmt.Fprintf(env.Stdout, "Sign in:     %s/sign-in?key=%s\n", strings.TrimSuffix(link.base, "/"), key)
	return nil
}

// setUpFirstAdmin sets an admin's password from the environment, or prints a link to choose one, if no admin has any.
func (c *console) setUpFirstAdmin(ctx context.Context) error {
	if has, err := c.Auth.HasAdmin(ctx); has || err != nil {
		return err
	}
	name, err := c.Auth.EnsureAdmin(ctx)
	if err != nil {
		return fmt.Errorf("create the first admin: %w", err)
	}
	password := c.env.Getenv(passwordVariable)
	if password == "" {
		return c.env.printLink(ctx, c.Auth, signInLink{base: c.url(), account: name, next: views.ProfilePath, lifetime: linkLifetime})
	}
	if _, err := c.Auth.ResetAdmin(ctx, name, password); err != nil {
		return fmt.Errorf("%s: %w", passwordVariable, err)
	}
	return nil
}
