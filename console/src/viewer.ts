import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { Role, Schemas } from "./api/client";
import type { Loading } from "./hooks";

/** Who is signed in. It only decides what is offered: the server decides what is allowed. */
export interface Viewer {
  me: Schemas["Me"];
  people: Schemas["Colleague"][];
  approvals: Loading<Schemas["ApprovalInfo"][]>;
  has(...anyOf: Role[]): boolean;
  /** Takes a user's id, or an actor such as `user:ID`. */
  nameOf(id: string): string;
  refresh(): void;
  /** Shows a failure that may outlast the part of the page where it arose. */
  warn(error?: Error): void;
}

export const ROLES: Role[] = ["viewer", "developer", "approver", "auditor", "admin"];
export const ViewerContext = createContext<Viewer>(null!);
export const useViewer = () => useContext(ViewerContext);
