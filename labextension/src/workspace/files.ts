import { IDocumentManager } from '@jupyterlab/docmanager';
import { ITranslator } from '@jupyterlab/translation';
import { Panel, Widget } from '@lumino/widgets';

import { messageOf } from '../basics';
import { Maestro } from '../model';
import { BackendBrowser } from './browser';
import { Drives } from './drives';

/** The chosen backend's file browser. Nothing is listed, and no sandbox started, until it can be seen. */
export class Files extends Panel {
  private readonly browsers = new Map<string, BackendBrowser>();
  private readonly note = new Widget();
  private shown: BackendBrowser | undefined;

  constructor(
    private readonly maestro: Maestro,
    private readonly drives: Drives,
    private readonly documents: IDocumentManager,
    private readonly translator: ITranslator
  ) {
    super();
    this.addClass('jp-Maestro-files');
    this.note.addClass('jp-Maestro-note');
    this.addWidget(this.note);
    this.say('');
    maestro.changed.connect(() => this.showChosen());
    maestro.worked.connect(() => this.list());
  }

  protected onAfterShow(): void {
    this.list();
    this.showChosen();
  }

  private showChosen(): void {
    if (!this.isVisible) {
      return;
    }
    const { project, backend } = this.maestro;
    const drive = project !== null && backend?.confinement ? this.drives.get(project, backend.name) : undefined;
    if (drive && !this.browsers.has(drive.name)) {
      this.add(drive.name, new BackendBrowser(this.maestro, drive, this.documents, this.translator));
    }
    const browser = drive && this.browsers.get(drive.name);
    if (browser !== this.shown) {
      this.shown?.hide();
      (this.shown = browser)?.show();
      this.say(backend && browser ? this.maestro.trans.__('Starting %1…', backend.name) : '');
      this.list();
    }
  }

  private add(name: string, browser: BackendBrowser): void {
    const { trans } = this.maestro;
    this.browsers.set(name, browser);
    this.insertWidget(0, browser);
    browser.model.refreshed.connect(model => {
      if (browser === this.shown) {
        this.say(model.items().next().done ? trans.__('This folder is empty. Drop files here to upload them.') : '');
        if (this.maestro.backend?.state === 'ready') {
          void this.maestro.refresh();
        }
      }
    });
    browser.model.connectionFailure.connect((_, error) => browser === this.shown && this.say(messageOf(error)));
  }

  private list(): void {
    if (this.isVisible) {
      void this.shown?.model.cd();
    }
  }

  private say(text: string): void {
    this.note.node.textContent = text;
    this.note.setHidden(!text);
  }
}
