using System;
using Culvert.Networking;
using Unity.Netcode;
using UnityEngine;

#pragma warning disable CS0618 // later versions prefer [Rpc], whose sender some versions read from the client's own message

namespace Culvert.Unity
{
    /// <summary>Lets the pipes on a Netcode for GameObjects prefab know their owner and get their tickets.</summary>
    [AddComponentMenu("Culvert/Netcode Pipe Adapter")]
    [DisallowMultipleComponent]
    public class NetcodePipeAdapter : NetworkBehaviour, IPlayerObject
    {
        /// <inheritdoc/>
        public event Action<ulong, string>? ReceivedFromPlayer;

        /// <inheritdoc/>
        public event Action<string>? ReceivedFromServer;

        // A dedicated server owns what nobody else does, and is no player.
        ulong? IPlayerObject.Owner => IsSpawned && (IsClient || OwnerClientId != NetworkManager.ServerClientId) ? OwnerClientId : (ulong?)null;

        ulong IPlayerObject.Id => NetworkObjectId;

        ulong? IPlayerObject.LocalPlayer => IsClient ? NetworkManager.LocalClientId : (ulong?)null;

        bool IPlayerObject.IsServer => IsServer;

        bool IPlayerObject.IsVisibleTo(ulong player) => NetworkManager.ConnectedClients.ContainsKey(player) && NetworkObject.IsNetworkVisibleTo(player);

        void IPlayerObject.SendToServer(string message) => SignalServerRpc(message);

        void IPlayerObject.SendToPlayer(ulong player, string message) =>
            SignalClientRpc(message, new ClientRpcParams { Send = new ClientRpcSendParams { TargetClientIds = new[] { player } } });

        [ServerRpc(RequireOwnership = false)]
        private void SignalServerRpc(string message, ServerRpcParams rpc = default) => ReceivedFromPlayer?.Invoke(rpc.Receive.SenderClientId, message);

        [ClientRpc]
        private void SignalClientRpc(string message, ClientRpcParams rpc) => ReceivedFromServer?.Invoke(message);
    }
}
