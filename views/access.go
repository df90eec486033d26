package views

import (
	"context"
	"fmt"
	"net/url"

	"github.com/shardhelm/shardhelm/internal/app/auth"
)

// ProfilePath is where users find their own account.
const ProfilePath = "/account"

// isOperator reports whether the user has at least the role operator, and so is shown the controls that change things.
func isOperator(ctx context.Context) bool { return auth.UserOf(ctx).Role.Includes(auth.Operator) }

// mayOpen says whether the navigation offers a section.
func mayOpen(ctx context.Context, section Section) bool {
	switch section {
	case ChangesSection:
		return isOperator(ctx)
	case AccountsSection:
		return auth.UserOf(ctx).Role == auth.Admin
	default:
		return true
	}
}

func accountPath(name string) string { return string(AccountsSection) + "/" + url.PathEscape(name) }

var roleLabels = map[auth.Role]string{
	auth.Viewer:   "Viewer: reads pages",
	auth.Operator: "Operator: also plans and makes changes",
	auth.Admin:    "Admin: also manages accounts",
}

func rolesUpTo(most auth.Role) []Option {
	var options []Option
	for _, role := range auth.Roles {
		if most.Includes(role) {
			options = append(options, Option{Value: string(role), Label: roleLabels[role]})
		}
	}
	return options
}

func newPasswordField(label string) Field {
	return Field{
		Name: "password", Label: label, Secret: true, Required: true, Autocomplete: "new-password",
		Help: fmt.Sprintf("At least %d characters.", auth.ShortestPassword),
	}
}
