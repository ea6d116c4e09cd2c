"""Moving chats and syncing folders between machines, and settling chats after a restore or a removal.

A move has two *ends*, its source and its destination, and is driven by the daemon where the command ran. It goes
through *actions*, such as freeze and adopt, which `state` puts in order. Each action is made of *steps*. A step is one
call to one end, and `steps` lists them.

`command` turns a person's command into moves, `mover` keeps all of this daemon's moves, and a `driver` runs one of
them. `source`, `destination` and `folder_steps` do the work of the steps, and `reports` words the result.
"""
