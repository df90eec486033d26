package cli

import (
	"log/slog"

	"github.com/spf13/pflag"
)

// logSettings are the flags of every command that keeps a log.
type logSettings struct {
	logJSON  bool
	logLevel slog.Level
}

func (s *logSettings) addFlags(flags *pflag.FlagSet) {
	flags.BoolVar(&s.logJSON, "log-json", false, "write the log as JSON")
	flags.TextVar(&s.logLevel, "log-level", slog.LevelInfo, "least `level` to log: debug, info, warn or error")
}

func (s *logSettings) logger(env Env) *slog.Logger {
	options := &slog.HandlerOptions{Level: s.logLevel}
	if s.logJSON {
		return slog.New(slog.NewJSONHandler(env.Stderr, options))
	}
	return slog.New(slog.NewTextHandler(env.Stderr, options))
}
