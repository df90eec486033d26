package rig

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

const pageWidth, pageHeight = 1280, 720

var browserPrograms = []string{
	os.Getenv("CHROMIUM"), "chromium", "chromium-browser", "google-chrome",
	"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome", "/Applications/Chromium.app/Contents/MacOS/Chromium",
}

// Browser is one tab of headless Chromium. A script's error, or a breach of the
// content security policy, fails the test.
type Browser struct {
	t   testing.TB
	tab context.Context //nolint:containedctx // chromedp's handle on a tab is a context
}

// NewBrowser starts a browser that lasts until the test ends.
func NewBrowser(t testing.TB) *Browser {
	t.Helper()
	options := []chromedp.ExecAllocatorOption{chromedp.ExecPath(findBrowser(t)), chromedp.WindowSize(pageWidth, pageHeight)}
	for _, flag := range []string{
		"headless", "disable-gpu", "disable-quic", "no-first-run", "disable-background-networking", "disable-component-update", "disable-sync",
		"hide-scrollbars",
	} {
		options = append(options, chromedp.Flag(flag, true))
	}
	// chromedp loses track of a page that comes back from this cache, and a page must work without it too.
	options = append(options, chromedp.Flag("disable-features", "BackForwardCache"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // or Chromium refuses to start
	}
	allocator, quit := chromedp.NewExecAllocator(context.Background(), options...)
	tab, closeTab := chromedp.NewContext(allocator)
	var listening sync.WaitGroup
	t.Cleanup(func() {
		closeTab()
		quit()
		listening.Wait()
	})
	if err := chromedp.Do(tab); err != nil {
		t.Fatal(err)
	}
	messages := chromedp.Console(tab)
	listening.Go(func() {
		for message, err := range messages {
			if err == nil && (message.Exception != nil || message.Source == "security") {
				t.Errorf("in the browser: %s", message.Text)
			}
		}
	})
	return &Browser{t: t, tab: tab}
}

func findBrowser(t testing.TB) string {
	t.Helper()
	for _, program := range browserPrograms {
		if path, err := exec.LookPath(program); err == nil {
			return path
		}
	}
	t.Fatal("Chromium was not found: install it, or name its program in CHROMIUM")
	return ""
}

func browse[T any](b *Browser, what string, action chromedp.Action[T]) T {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.tab, Patience)
	defer cancel()
	result, err := chromedp.Run(ctx, action)
	if err != nil {
		text, _ := chromedp.Run(b.tab, chromedp.Evaluate[string]("document.body.innerText")) // only a help in reading the failure
		b.t.Fatalf("%s: %v\nThe page says:\n%s", what, err, text)
	}
	return result
}

// Open loads a page.
func (b *Browser) Open(url string) {
	b.t.Helper()
	browse(b, "open "+url, chromedp.Navigate(url))
}

// Click clicks what a CSS selector finds, without leaving the page.
func (b *Browser) Click(selector string) {
	b.t.Helper()
	browse(b, "click "+selector, chromedp.Click(chromedp.CSS(selector)))
}

// Press clicks the first link or button with a label, and waits for the next page.
func (b *Browser) Press(label string) {
	b.t.Helper()
	click := chromedp.Click(fmt.Sprintf(`(//*[self::a or self::button][normalize-space() = %q or @aria-label = %[1]q])[1]`, label))
	browse(b, "press "+label, func(ctx context.Context, _ *chromedp.Target) (chromedp.Void, error) {
		_, err := chromedp.RunResponse(ctx, click)
		return chromedp.Void{}, err
	})
}

// Back goes to the previous page.
func (b *Browser) Back() {
	b.t.Helper()
	b.leave("history.back()")
}

// Reload loads the page again.
func (b *Browser) Reload() {
	b.t.Helper()
	b.leave("location.reload()")
}

// leave runs a script that loads another document, and waits until that is there.
// It fails if the browser asks whether to send a form again.
func (b *Browser) leave(script string) {
	b.t.Helper()
	b.Eval(`(window.leaving = true, setTimeout(() => ` + script + `))`)
	Eventually(b.t, script, func() bool {
		// The question has no answer while the documents change places.
		arrived, _ := chromedp.Run(b.tab, chromedp.Evaluate[bool](`!window.leaving && document.readyState === "complete"`))
		return arrived
	})
	if b.Eval(`location.protocol`) == "chrome-error:" {
		b.t.Fatalf("%s: %s", script, b.Eval("document.body.innerText"))
	}
}

// DoubleClick clicks the first button with a label twice, the second time once the first has sent its form, and waits for the next page.
func (b *Browser) DoubleClick(label string) {
	b.t.Helper()
	b.leave(fmt.Sprintf(`{
		const button = [...document.querySelectorAll("button")].find((e) => e.innerText === %q);
		button.click();
		setTimeout(() => button.click(), 5);
	}`, label))
}

// Choose gives a file input some files.
func (b *Browser) Choose(id string, paths ...string) {
	b.t.Helper()
	browse(b, "choose files for "+id, chromedp.SetUploadFiles(chromedp.ID(id), paths))
}

// Value returns what a field holds, by its id.
func (b *Browser) Value(id string) string {
	b.t.Helper()
	return b.Eval(fmt.Sprintf("document.getElementById(%q).value", id))
}

// Lacks fails the test if the page's HTML holds a text.
func (b *Browser) Lacks(text string) {
	b.t.Helper()
	if b.Eval(fmt.Sprintf("document.documentElement.outerHTML.includes(%q)", text)) == "true" {
		b.t.Errorf("%s holds %q", b.Eval("location.href"), text)
	}
}

// Fill sets a field, by its id.
func (b *Browser) Fill(id, value string) {
	b.t.Helper()
	browse(b, "fill "+id, chromedp.SetValue(chromedp.ID(id), value))
}

// Eval returns the value of a JavaScript expression, as text.
func (b *Browser) Eval(expression string) string {
	b.t.Helper()
	return browse(b, expression, chromedp.Evaluate[string]("String("+expression+")"))
}

// Until waits for a JavaScript expression to be true.
func (b *Browser) Until(expression string) {
	b.t.Helper()
	// chromedp.Poll names the page's context, and just after a navigation may still name the former one.
	browse(b, "wait for "+expression, chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		ticker := time.NewTicker(shortestPoll)
		defer ticker.Stop()
		for ; ; <-ticker.C {
			if holds, err := chromedp.Run(ctx, chromedp.Evaluate[bool]("Boolean("+expression+")")); holds || err != nil {
				return err
			}
		}
	}))
}

// See waits for the page to show each text.
func (b *Browser) See(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.Until(fmt.Sprintf("document.body.innerText.includes(%q)", text))
	}
}

// DisableScripts keeps pages from running their own JavaScript.
func (b *Browser) DisableScripts() {
	b.t.Helper()
	browse(b, "disable scripts", chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		_, err := chromedp.Call(ctx, emulation.SetScriptExecutionDisabled, emulation.SetScriptExecutionDisabledParams{Value: true})
		return err
	}))
}

// Look checks that the page fits a phone's width and, if SCREENSHOTS names a folder, saves it there in light and dark.
func (b *Browser) Look(name string) {
	b.t.Helper()
	const phoneWidth = 375
	browse(b, "resize", chromedp.EmulateViewport(phoneWidth, pageHeight))
	if b.Eval("document.documentElement.scrollWidth <= innerWidth") != "true" {
		b.t.Errorf("page %q is wider than a phone", name)
	}
	b.shoot(name+"-phone", "light")
	browse(b, "resize", chromedp.EmulateViewport(pageWidth, pageHeight))
	b.shoot(name+"-dark", "dark")
	b.shoot(name, "light")
}

func (b *Browser) shoot(name, scheme string) {
	b.t.Helper()
	dir := os.Getenv("SCREENSHOTS")
	if dir == "" {
		return
	}
	browse(b, "choose "+scheme, chromedp.Func(func(ctx context.Context, _ *chromedp.Target) error {
		features := []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}}
		_, err := chromedp.Call(ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{Features: features})
		return err
	}))
	image := browse(b, "take a screenshot", chromedp.FullScreenshot(100))
	if err := os.WriteFile(filepath.Join(dir, strings.ReplaceAll(name, " ", "-")+".png"), image, 0o600); err != nil {
		b.t.Fatal(err)
	}
}
