package session

import (
	"context"
	"fmt"
	"os"
	"slices"

	"github.com/kballard/go-shellquote"

	"github.com/lowcache/mcp-box/launcher/internal/core/admit"
	"github.com/lowcache/mcp-box/launcher/internal/core/audit"
	"github.com/lowcache/mcp-box/launcher/internal/core/filter"
	"github.com/lowcache/mcp-box/launcher/internal/core/mask"
	"github.com/lowcache/mcp-box/launcher/internal/core/policy"
	"github.com/lowcache/mcp-box/launcher/internal/session/snapshot"
	"github.com/lowcache/mcp-box/launcher/internal/ui"
)

// foldersToSave are the user's folders that the sandbox can write, if it has --undo.
func (s *Session) foldersToSave() (folders []admit.Exposure) {
	p := s.config.Plan.Policy()
	if !p.Undo.Value || s.config.probe != nil || s.config.survey {
		return nil
	}
	exposures := s.config.Plan.Exposures()
	for _, m := range p.Mounts {
		if !m.Writable || !m.Role.IsUsers() {
			continue
		} else if i := slices.IndexFunc(exposures, func(e admit.Exposure) bool { return e.Folder == m.Source }); i >= 0 {
			folders = append(folders, exposures[i])
		} else {
			s.config.Label.Warnf("--undo does not cover %s, which holds the snapshots themselves", m.Source)
		}
	}
	if folders == nil && p.Undo.From == policy.Flag {
		s.config.Label.Warnf("--undo has nothing to save, since no folder is writable")
	}
	return folders
}

func (s *Session) startSnapshots(ctx context.Context, folders []admit.Exposure, command []string) (err error) {
	if slices.ContainsFunc(folders, func(e admit.Exposure) bool { _, err := os.Lstat(e.Folder); return err != nil }) {
		hold, err := s.config.Plan.Hold() // which creates a workspace, as the start would
		if err != nil {
			return err
		}
		hold.Release()
	}
	off := "leave out --undo"
	if grant := s.config.Spec.GrantCommand; grant != "" && s.config.Plan.Policy().Undo.From == policy.Spec {
		off = "do without: " + grant + " --revoke --undo"
	}
	s.snapshots = snapshot.Start(snapshot.Config{
		ID: s.journal.ID, Server: s.config.Plan.Server(), Folders: folders, Off: off, Waited: s.config.IsCommand,
		Audit: s.journal, Warnf: s.config.Label.Warnf, Mask: s.mask.String,
	})
	if !s.config.IsCommand && !s.config.SaveFirst {
		return nil
	}
	defer ui.Progress("taking the first snapshot", nil)()
	if err := s.snapshots.AwaitFirst(ctx); err != nil || !s.config.IsCommand {
		return err
	}
	if _, s.endCommand, err = s.snapshots.Begin("command", mask.Recorded(shellquote.Join(command...), 1<<10)); err != nil {
		return fmt.Errorf("the command was not run: %w", err)
	}
	return nil
}

func (s *Session) tracker() filter.Tracker {
	if s.snapshots == nil {
		return nil
	}
	return s.snapshots
}

func (s *Session) closeSnapshots() {
	if s.snapshots == nil {
		return
	}
	s.snapshots.Gone()
	if s.endCommand != nil {
		_ = s.journal.Record(audit.Changes, s.endCommand(true))
	}
	s.snapshots.Close()
}
