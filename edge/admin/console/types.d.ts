// The types that most modules name, so that none has to import them.

type View = import("./js/lib/dom.js").View;
type Page = import("./js/gateway.js").Page;
type Polled<T> = import("./js/lib/poll.js").Polled<T>;
type Choices = import("./js/ui/controls.js").Choices;
type FieldEvent = import("./js/ui/controls.js").FieldEvent;
type Refresh = () => Promise<void>;
type Query = import("./js/lib/router.js").Query;
type Tone = import("./js/ui/parts.js").Tone;
type IconName = import("./js/ui/icon.js").IconName;
type Status = import("./api-types.js").Status;
type Session = import("./api-types.js").Session;
type Message = import("./api-types.js").Message;
