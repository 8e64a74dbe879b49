// Package top runs the live view in a terminal.
package top

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	tea "charm.land/bubbletea/v2"

	"github.com/weir/weir/internal/engine"
	"github.com/weir/weir/internal/ui"
)

const refreshEvery = time.Second

// Run shows the swarm on the terminal out until the user quits.
func Run(ctx context.Context, e *engine.Engine, out io.Writer) error {
	m := &model{engine: e, span: -1, frame: ui.Frame{Screen: ui.ScreenOf(out)}}
	m.look()
	_, err := tea.NewProgram(m, tea.WithContext(ctx), tea.WithOutput(out)).Run()
	if errors.Is(err, tea.ErrInterrupted) {
		return nil
	}
	return err
}

type model struct {
	engine *engine.Engine
	frame  ui.Frame
	// span and chosen are what the user has picked, if anything. The choice is
	// kept by name, since dependencies change places.
	span   int
	chosen string
}

type refresh struct{}

func (*model) Init() tea.Cmd {
	return tea.Tick(refreshEvery, func(time.Time) tea.Msg { return refresh{} })
}

func (m *model) Update(msg tea.Msg) (tea.Model, tea.Cmd) {
	switch msg := msg.(type) {
	case refresh:
		m.look()
		return m, m.Init()
	case tea.WindowSizeMsg:
		m.frame.Width, m.frame.Height = msg.Width, msg.Height
	case tea.KeyPressMsg:
		return m, m.press(msg.String())
	}
	return m, nil
}

func (m *model) press(key string) tea.Cmd {
	page := max(m.frame.Height/3, 1)
	switch key {
	case "q", "esc", "ctrl+c":
		return tea.Quit
	case "ctrl+z":
		return tea.Suspend
	case "up", "k":
		m.move(-1)
	case "down", "j":
		m.move(1)
	case "pgup":
		m.move(-page)
	case "pgdown":
		m.move(page)
	case "left", "h":
		m.zoom(-1)
	case "right", "l", "tab":
		m.zoom(1)
	}
	return nil
}

func (m *model) move(by int) {
	if f := &m.frame; len(f.Dependencies) > 0 {
		f.Chosen = min(max(f.Chosen+by, 0), len(f.Dependencies)-1)
		m.chosen = f.Dependencies[f.Chosen].Name
	}
}

func (m *model) zoom(by int) {
	m.span = (m.frame.Span + by + len(ui.Spans)) % len(ui.Spans)
	m.look()
}

func (m *model) look() {
	f := &m.frame
	f.Overview = ui.Look(m.engine, m.span)
	f.Chosen = max(slices.IndexFunc(f.Dependencies, func(d engine.DependencyStatus) bool { return d.Name == m.chosen }), 0)
}

func (m *model) View() tea.View {
	v := tea.NewView(m.frame.Render())
	v.AltScreen = true
	return v
}
