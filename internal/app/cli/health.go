package cli

import (
	"crypto/tls"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"
)

const healthTimeout = 4 * time.Second

// healthCommand takes its flags' names from serve, so that in a container it finds the console by the same variables.
func healthCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "health",
		Short: "Fail unless the console on this machine is ready",
		Args:  noArguments,
	}
	address := cmd.Flags().String("listen", defaultAddress, "`address` that the console serves on")
	certificate := cmd.Flags().String("tls-cert", "", "the console's certificate `file`, if it speaks TLS")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		request, err := http.NewRequestWithContext(cmd.Context(), http.MethodGet, localURL(*address, *certificate != "")+"/readyz", nil)
		if err != nil {
			return err
		}
		client := http.Client{Timeout: healthTimeout, Transport: &http.Transport{
			DisableKeepAlives: true,
			TLSClientConfig:   &tls.Config{InsecureSkipVerify: true}, //nolint:gosec // the certificate is for the public name, and nothing secret is sent
		}}
		response, err := client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return fmt.Errorf("the console is not ready: %s", response.Status)
		}
		return nil
	}
	return cmd
}
