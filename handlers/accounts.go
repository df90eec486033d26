package handlers

import (
	"net/http"

	"github.com/a-h/templ"

	"github.com/shardhelm/shardhelm/internal/app/auth"
	"github.com/shardhelm/shardhelm/views"
)

// accountRef is the answer to a request that changed an account.
type accountRef struct {
	Name string `json:"name"`
}

// Accounts lists the accounts and everyone's tokens.
func (c *Console) Accounts(w http.ResponseWriter, r *http.Request) error {
	view, err := c.accountsView(r)
	if err != nil {
		return err
	}
	return answer(w, r, view, views.Accounts(view, prefilled(r)))
}

func (c *Console) accountsView(r *http.Request) (view views.AccountsView, err error) {
	if view.Accounts, err = c.Auth.Accounts(r.Context()); err == nil {
		view.Tokens, err = c.Auth.Tokens(r.Context())
	}
	return view, err
}

// AddAccount makes an account.
func (c *Console) AddAccount(w http.ResponseWriter, r *http.Request, f *Form) error {
	name, role := f.text("name"), auth.Role(f.text("role"))
	refusal := f.err()
	if refusal == nil {
		name, refusal = c.Auth.AddAccount(r.Context(), name, role, f.raw("password"))
	}
	if refusal == nil {
		return done(w, r, accountRef{Name: name}, string(views.AccountsSection))
	}
	view, err := c.accountsView(r)
	if err != nil {
		return err
	}
	return refused(w, r, refusal, f, func(typed views.Form) templ.Component { return views.Accounts(view, typed) })
}

// Account shows an admin one account.
func (c *Console) Account(w http.ResponseWriter, r *http.Request) error {
	account, err := c.Auth.Account(r.Context(), pathValue(r, "name"))
	if err != nil {
		return err
	}
	return answer(w, r, account, views.Account(account, prefilled(r)))
}

// SetRole changes an account's role.
func (c *Console) SetRole(w http.ResponseWriter, r *http.Request) error {
	return c.changeAccount(w, r, func(name string, f *Form) error {
		role := auth.Role(f.text("role"))
		if err := f.err(); err != nil {
			return err
		}
		return c.Auth.SetRole(r.Context(), name, role)
	})
}

// SetPassword gives an account a new password.
func (c *Console) SetPassword(w http.ResponseWriter, r *http.Request) error {
	return c.changeAccount(w, r, func(name string, f *Form) error {
		return c.Auth.SetPassword(r.Context(), auth.UserOf(r.Context()), name, f.raw("password"))
	})
}

// RemoveAccount removes an account.
func (c *Console) RemoveAccount(w http.ResponseWriter, r *http.Request) error {
	return c.changeAccount(w, r, func(name string, _ *Form) error { return c.Auth.RemoveAccount(r.Context(), name) })
}

func (c *Console) changeAccount(w http.ResponseWriter, r *http.Request, change func(name string, f *Form) error) error {
	account, err := c.Auth.Account(r.Context(), pathValue(r, "name"))
	if err != nil {
		return err
	}
	f, err := readForm(r)
	if err != nil {
		return err
	}
	if err := change(account.Name, f); err != nil {
		return refused(w, r, err, f, func(typed views.Form) templ.Component { return views.Account(account, typed) })
	}
	next := string(views.AccountsSection)
	if account.Name == actor(r) {
		next = views.ProfilePath // the user may be no admin any more
	}
	return done(w, r, accountRef{Name: account.Name}, next)
}
