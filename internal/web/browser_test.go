package web_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
)

// patience is generous, because a browser is slow on a busy machine.
const patience = 2 * time.Minute

// browser is one Chromium tab. Its methods end the test on a failure.
type browser struct {
	t   *testing.T
	ctx context.Context
}

func openBrowser(t *testing.T) browser {
	path := findBrowser(t)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.WindowSize(1360, 900), chromedp.WSURLReadTimeout(patience), chromedp.Flag("disable-quic", true),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	if os.Geteuid() == 0 {
		options = append(options, chromedp.NoSandbox) // it will not start as root otherwise
	}
	allocator, release := chromedp.NewExecAllocator(context.Background(), options...)
	ctx, cancel := chromedp.NewContext(allocator)
	messages, done := chromedp.Console(ctx), make(chan struct{})
	go func() {
		defer close(done)
		for message, err := range messages {
			if err != nil {
				return
			}
			// The tests ask for some refusals. An exception or a breach of the content policy is never right.
			if !strings.HasPrefix(message.Text, "Failed to load resource") && (message.Type == chromedp.ConsoleException || message.Type == "error") {
				t.Errorf("the browser says: %s (%s:%d)", message.Text, message.URL, message.Line+1)
			}
		}
	}()
	t.Cleanup(func() {
		cancel()
		release()
		<-done
	})
	return browser{t, ctx}
}

func findBrowser(t *testing.T) string {
	if path := os.Getenv("WEIR_TEST_BROWSER"); path != "" {
		return path
	}
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(name); err == nil {
			return path
		}
	}
	t.Skip("the dashboard is not tested in a browser: install Chromium, or name one in WEIR_TEST_BROWSER")
	return ""
}

func (b browser) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		b.t.Fatal(err)
	}
}

// evaluate returns a JavaScript expression's value as text. In it, $ finds an element and $$ an array of them.
func (b browser) evaluate(expression string) (string, error) {
	const helpers = "const $ = (s) => document.querySelector(s), $$ = (s) => [...document.querySelectorAll(s)];"
	return chromedp.Run(b.ctx, chromedp.Evaluate[string](fmt.Sprintf("(async () => { %s return String(await (%s)) })()", helpers, expression), chromedp.EvalAwaitPromise))
}

// run is for a script that needs no element, since the page may have drawn none yet.
func (b browser) run(script string) string {
	b.t.Helper()
	text, err := b.evaluate(script)
	if err != nil {
		b.t.Fatalf("%s: %v", script, err)
	}
	return text
}

// await waits until an expression has a value. Until the elements that it reads are drawn, it may throw.
func (b browser) await(expression, want string) {
	b.t.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		got, err := b.evaluate(expression)
		if err == nil && got == want {
			return
		}
		if time.Now().After(deadline) {
			b.t.Fatalf("%s\nis   %q (error: %v)\nwant %q\nThe page says:\n%s", expression, got, err, want, b.run("document.body.innerText"))
		}
	}
}

// call waits until an element shows, and calls one of its methods before the page can be drawn again.
func (b browser) call(selector, method string) {
	b.t.Helper()
	b.await(fmt.Sprintf("((e) => e.checkVisibility() && (e.%s(), true))($(%q))", method, selector), "true")
}

// see waits until an element that matches a selector holds some text.
func (b browser) see(selector, text string) {
	b.t.Helper()
	b.await(fmt.Sprintf("$$(%q).some((e) => e.textContent.includes(%q))", selector, text), "true")
}

func (b browser) visit(hash string) {
	b.t.Helper()
	b.run(fmt.Sprintf("location.hash = %q", hash))
}

func (b browser) press(keys string, modifiers ...chromedp.Modifier) {
	b.t.Helper()
	b.do(chromedp.KeyEvent(keys, chromedp.KeyModifiers(modifiers...)))
}

// tabTo presses Tab until the focus is on an element that matches a selector.
func (b browser) tabTo(selector string) {
	b.t.Helper()
	b.await(fmt.Sprintf("Boolean($(%q))", selector), "true")
	for range 40 {
		if b.run(fmt.Sprintf("document.activeElement.matches(%q)", selector)) == "true" {
			return
		}
		b.press("\t")
	}
	b.t.Fatalf("Tab does not reach %s", selector)
}

// shoot saves a screenshot, if WEIR_TEST_SCREENSHOTS names a folder.
func (b browser) shoot(name string) {
	b.t.Helper()
	dir := os.Getenv("WEIR_TEST_SCREENSHOTS")
	if dir == "" {
		return
	}
	image, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
	if err == nil {
		err = os.WriteFile(filepath.Join(dir, name+".png"), image, 0o644)
	}
	if err != nil {
		b.t.Fatal(err)
	}
}
