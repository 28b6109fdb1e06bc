import { ILayoutRestorer, JupyterFrontEndPlugin } from '@jupyterlab/application';
import { ICommandPalette } from '@jupyterlab/apputils';
import { IDocumentManager } from '@jupyterlab/docmanager';
import { ITranslator } from '@jupyterlab/translation';
import { Panel } from '@lumino/widgets';
import React from 'react';

import { CATEGORY, CommandIDs } from '../commands';
import { workspaceIcon } from '../icons';
import { IMaestro, Maestro } from '../model';
import { TerminalList } from '../terminals/list';
import { ITerminals, Terminals } from '../terminals/model';
import { WhileVisible } from '../ui';
import { Drives } from './drives';
import { Files } from './files';
import { keepOffTheHost } from './guard';
import { Header } from './header';

export const workspacePlugin: JupyterFrontEndPlugin<void> = {
  id: 'jupyter-maestro:workspace',
  description: "Browses and edits each backend's files.",
  autoStart: true,
  requires: [IMaestro, ITerminals, IDocumentManager, ITranslator],
  optional: [ILayoutRestorer, ICommandPalette],
  activate: (
    app,
    maestro: Maestro,
    terminals: Terminals,
    documents: IDocumentManager,
    translator: ITranslator,
    restorer: ILayoutRestorer | null,
    palette: ICommandPalette | null
  ) => {
    const { trans } = maestro;
    const drives = new Drives(maestro);
    const files = new Files(maestro, drives, documents, translator);
    keepOffTheHost(maestro, drives, documents, place => files.reveal(place));

    const panel = new Panel();
    panel.id = 'maestro-workspace';
    panel.addClass('jp-Maestro-panel');
    panel.title.icon = workspaceIcon;
    panel.title.caption = trans.__('Maestro Workspace');
    panel.addWidget(new WhileVisible(() => <Header maestro={maestro} />, 'jp-Maestro-header'));
    panel.addWidget(files);
    panel.addWidget(new WhileVisible(() => <TerminalList terminals={terminals} />, 'jp-Maestro-terminals'));
    app.shell.add(panel, 'left', { rank: 150 });
    restorer?.add(panel, panel.id);

    app.commands.addCommand(CommandIDs.showWorkspace, {
      label: trans.__('Maestro Workspace'),
      execute: () => app.shell.activateById(panel.id)
    });
    palette?.addItem({ command: CommandIDs.showWorkspace, category: CATEGORY });
  }
};
