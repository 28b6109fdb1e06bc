import { addIcon, closeIcon, editIcon, terminalIcon, ToolbarButtonComponent } from '@jupyterlab/ui-components';
import React from 'react';

import { Badge } from '../basics';
import { CommandIDs } from '../commands';
import { useSignal } from '../ui';
import { Terminals } from './model';

export function TerminalList({ terminals }: { terminals: Terminals }): React.ReactElement | null {
  const { maestro } = terminals;
  useSignal(terminals.changed);
  useSignal(maestro.changed);
  const { trans, app } = maestro;
  const run = (command: string, name?: string) => () => void app.commands.execute(command, name ? { name } : {});
  if (maestro.project === null) {
    return null;
  }
  return (
    <>
      <h3 className="jp-Maestro-heading">
        {trans.__('Terminals')}
        <ToolbarButtonComponent
          icon={addIcon}
          tooltip={trans.__('New terminal on this backend')}
          enabled={app.commands.isEnabled(CommandIDs.newTerminal)}
          onClick={run(CommandIDs.newTerminal)}
        />
      </h3>
      <ul className="jp-Maestro-list">
        {terminals.open.map(({ name, title, backend }) => (
          <li key={name}>
            <button className="jp-Maestro-item" onClick={run(CommandIDs.openTerminal, name)}>
              <terminalIcon.react tag="span" elementPosition="center" />
              <span className="jp-Maestro-label">{title}</span>
              <Badge>{backend}</Badge>
            </button>
            <ToolbarButtonComponent
              icon={editIcon}
              tooltip={trans.__('Rename %1', title)}
              onClick={run(CommandIDs.renameTerminal, name)}
            />
            <ToolbarButtonComponent
              icon={closeIcon}
              tooltip={trans.__('Close %1', title)}
              onClick={run(CommandIDs.closeTerminal, name)}
            />
          </li>
        ))}
      </ul>
    </>
  );
}
