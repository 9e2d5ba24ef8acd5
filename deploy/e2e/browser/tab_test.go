//go:build e2e

package browser

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
)

var (
	consoleShots   = flag.String("console.shots", "", "save each view of the console in this `folder`: light, dark and narrow")
	consolePicture = flag.Bool("console.picture", false, "write docs/console.png, the README's picture")
)

func startChromium(t *testing.T) context.Context {
	t.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(tool(t, "chromium")), chromedp.DisableGPU,
		chromedp.IgnoreCertErrors, // each gateway makes its own CA
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	// Every call to the browser derives from this context, so none can wait for ever.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 15*time.Minute)
	t.Cleanup(cancel)
	ctx, stop := chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(stop)
	ctx, closeBrowser := chromedp.NewContext(ctx)
	t.Cleanup(closeBrowser)
	ok(t, chromedp.Do(ctx, chromedp.Navigate("about:blank")))
	return ctx
}

// consoleTab is one test's tab. The test fails if the page logs an error that
// was not expected, or asks another origin than its own for anything.
type consoleTab struct {
	*testing.T
	ctx      context.Context //nolint:containedctx // it is chromedp's handle of the tab
	origin   string
	expected []string // parts of the errors that the browser may log
}

func newConsoleTab(browser context.Context, t *testing.T) *consoleTab {
	ctx, closeTab := chromedp.NewContext(browser)
	p := &consoleTab{T: t, ctx: ctx}
	messages, requests := chromedp.Console(ctx), chromedp.Events(ctx, network.RequestWillBeSent)
	var logged, asked []string
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			if err == nil {
				logged = append(logged, m.Text)
			}
		}
	})
	listening.Go(func() {
		for r, err := range requests {
			if err == nil {
				asked = append(asked, r.Request.URL)
			}
		}
	})
	t.Cleanup(func() {
		closeTab()
		listening.Wait()
		for _, text := range logged {
			if !slices.ContainsFunc(p.expected, func(part string) bool { return strings.Contains(text, part) }) {
				t.Errorf("the page logged: %s", text)
			}
		}
		if !slices.Contains(asked, p.origin+"/main.js") {
			t.Errorf("the page's own requests were not seen: %q", asked)
		}
		for _, address := range asked {
			if !strings.HasPrefix(address, p.origin+"/") {
				t.Errorf("the page asked for %s", address)
			}
		}
	})
	p.do(chromedp.EmulateViewport(1280, 720))
	return p
}

// expectCode lets the browser log answers with this code.
func (p *consoleTab) expectCode(code int) {
	p.expected = append(p.expected, fmt.Sprintf("responded with a status of %d", code))
}

func (p *consoleTab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, 20*time.Second)
	defer cancel()
	ok(p.T, chromedp.Do(ctx, steps...))
}

func (p *consoleTab) eval(script string) {
	p.Helper()
	p.do(chromedp.Evaluate[chromedp.Void](script))
}

func (p *consoleTab) open(address string) {
	p.Helper()
	if origin, _, found := strings.Cut(address, "/#"); found {
		p.origin = origin
	}
	p.do(chromedp.Navigate(address))
}

func (p *consoleTab) signIn(g *consoleGateway) {
	p.Helper()
	p.open(g.AdminURL + "/#token=" + g.token)
	p.sees("#replica", "Replica")
	p.holds(`location.hash === ""`)
}

// goTo returns once the view of an address is up.
func (p *consoleTab) goTo(hash string) {
	p.Helper()
	p.navigate(fmt.Sprintf(`location.hash = %q`, hash))
}

func (p *consoleTab) navigate(script string) {
	p.Helper()
	p.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`new Promise((done) => {
		addEventListener("hashchange", () => done(), {once: true});
		%s;
	})`, script), chromedp.EvalAwaitPromise))
}

// openDecision opens the newest decision that passes the filters.
func (p *consoleTab) openDecision(filters string) {
	p.Helper()
	p.goTo("#/decisions?" + filters)
	p.click(".decisions .badge")
	p.sees(".story", "Time")
}

func (p *consoleTab) explain(manifest string) {
	p.Helper()
	p.sees("h1", "Explain")
	p.fill("manifest", manifest)
	p.do(chromedp.KeyEvent(kb.Enter, chromedp.KeyModifiers(kb.ModifierCtrl)))
}

// fill pastes a text into a field, in place of what it has.
func (p *consoleTab) fill(name, text string) {
	p.Helper()
	p.eval(fmt.Sprintf(`{ const field = document.querySelector("[name=%s]"); field.focus(); field.select() }`, name))
	_, err := chromedp.Call(p.ctx, input.InsertText, input.InsertTextParams{Text: text})
	ok(p.T, err)
}

func (p *consoleTab) read(script string) string {
	p.Helper()
	text, err := chromedp.Run(p.ctx, chromedp.Evaluate[string](script, chromedp.EvalAwaitPromise))
	ok(p.T, err)
	return text
}

// back returns once the view before this one is up.
func (p *consoleTab) back() {
	p.Helper()
	p.navigate(`history.back()`)
}

// point rests the pointer on an element.
func (p *consoleTab) point(selector string) {
	p.Helper()
	at, err := chromedp.Run(p.ctx, chromedp.Evaluate[struct{ X, Y float64 }](
		fmt.Sprintf(`document.querySelector(%q).getBoundingClientRect().toJSON()`, selector)))
	ok(p.T, err)
	_, err = chromedp.Call(p.ctx, input.DispatchMouseEvent,
		input.DispatchMouseEventParams{Type: "mouseMoved", X: at.X + 5, Y: at.Y + 5})
	ok(p.T, err)
}

// press sends each key's text with its keydown, as a keyboard does, so that a shortcut can keep it from being typed.
func (p *consoleTab) press(keys string) {
	p.Helper()
	for _, key := range keys {
		events := kb.Encode(key)
		down, up := *events[0], *events[len(events)-1]
		down.Text = events[1].Text
		for _, event := range []input.DispatchKeyEventParams{down, up} {
			_, err := chromedp.Call(p.ctx, input.DispatchKeyEvent, event)
			ok(p.T, err)
		}
	}
}

// click takes the pointer away afterwards, since a list under it holds still.
func (p *consoleTab) click(selector string) {
	p.Helper()
	p.do(chromedp.Click(chromedp.CSS(selector)))
	_, err := chromedp.Call(p.ctx, input.DispatchMouseEvent, input.DispatchMouseEventParams{Type: "mouseMoved"})
	ok(p.T, err)
}

func (p *consoleTab) choose(name, value string) {
	p.Helper()
	p.eval(fmt.Sprintf(`{ const s = document.querySelector("select[name=%s]"); s.value = %q; s.dispatchEvent(new Event("input", {bubbles: true})) }`, name, value))
}

// await evaluates a script until its result, as JSON, is good.
func (p *consoleTab) await(script, want string, good func(result []byte) bool) {
	p.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(25 * time.Millisecond) {
		result, err := chromedp.Run(p.ctx, chromedp.Evaluate[[]byte](script))
		if err == nil && good(result) {
			return
		}
		if time.Now().After(deadline) {
			page, _ := chromedp.Run(p.ctx, chromedp.Evaluate[string](`document.body.innerText`))
			p.Fatalf("%s\ngives %.1000s (error: %v), want %s. The page reads:\n%.1500s", script, result, err, want, page)
		}
	}
}

func (p *consoleTab) holds(condition string) {
	p.Helper()
	p.await(condition, "true", func(result []byte) bool { return string(result) == "true" })
}

// sees waits until the elements of a selector show, between them, all the texts.
func (p *consoleTab) sees(selector string, texts ...string) {
	p.Helper()
	script := fmt.Sprintf(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText).join("\n")`, selector)
	p.await(script, fmt.Sprintf("%q", texts), func(result []byte) bool {
		var shown string
		return json.Unmarshal(result, &shown) == nil && !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(shown, text) })
	})
}

// lacks waits until none of the texts is anywhere in the page, be it folded away or in a field.
func (p *consoleTab) lacks(texts ...string) {
	p.Helper()
	const all = `document.body.textContent + [...document.querySelectorAll("input, textarea")].map((e) => e.value)`
	p.await(all, fmt.Sprintf("none of %q", texts), func(result []byte) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(string(result), text) })
	})
}

// rows waits until the list has exactly these rows.
func (p *consoleTab) rows(names ...string) {
	p.Helper()
	p.await(`[...document.querySelectorAll(".row-link")].map((e) => e.innerText)`, fmt.Sprintf("%q", names), func(result []byte) bool {
		var shown []string
		return json.Unmarshal(result, &shown) == nil && slices.Equal(shown, names)
	})
}

// shoot checks that the view fits a phone's width, and saves it if -console.shots is set.
func (p *consoleTab) shoot(name string) {
	p.Helper()
	p.do(chromedp.EmulateViewport(390, 720))
	p.holds(`innerWidth === 390 && document.documentElement.scrollWidth <= innerWidth`)
	if *consoleShots != "" {
		p.capture(filepath.Join(*consoleShots, name+"-narrow.png"), "light", 390)
		p.capture(filepath.Join(*consoleShots, name+"-dark.png"), "dark", 1280)
		p.capture(filepath.Join(*consoleShots, name+"-light.png"), "light", 1280)
	}
	p.do(chromedp.EmulateViewport(1280, 720))
}

func (p *consoleTab) capture(path, scheme string, width int64) {
	p.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	ok(p.T, err)
	p.do(chromedp.EmulateViewport(width, 600), chromedp.Evaluate[chromedp.Void](`scrollTo(0, 0)`))
	picture, err := chromedp.Run(p.ctx, chromedp.FullScreenshot(100))
	ok(p.T, err)
	ok(p.T, os.MkdirAll(filepath.Dir(path), 0o755))
	ok(p.T, os.WriteFile(path, picture, 0o644))
}
