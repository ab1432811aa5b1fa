using System;

namespace Culvert.Networking
{
    /// <summary>
    /// One spawned object, as a networking library shows it. This is all that an adapter supplies. It is used on the main thread, and
    /// its properties are read every frame, the others only while <see cref="Owner"/> is not null.
    /// </summary>
    public interface IPlayerObject
    {
        /// <summary>Raised on the server. The sender must come from the connection, and never from what the client sent.</summary>
        event Action<ulong, string>? ReceivedFromPlayer;

        /// <summary>Raised on a client, for what the server sent it.</summary>
        event Action<string>? ReceivedFromServer;

        /// <summary>The player that owns the object, or null if none does or it is not spawned.</summary>
        ulong? Owner { get; }

        /// <summary>The object's network id, which changes when a pooled object is spawned again.</summary>
        ulong Id { get; }

        /// <summary>The player in this program, or null on a dedicated server.</summary>
        ulong? LocalPlayer { get; }

        /// <summary>Whether this program is the server or the host.</summary>
        bool IsServer { get; }

        /// <summary>On the server, says whether another program's player is connected and has the object.</summary>
        bool IsVisibleTo(ulong player);

        /// <summary>Sends reliably to the server's copy of the object. Players who do not own the object call it too.</summary>
        void SendToServer(string message);

        /// <summary>Sends reliably to one player's copy of the object, and to nobody else.</summary>
        void SendToPlayer(ulong player, string message);
    }
}
